"""Scans that are stored as images: NIfTI, DICOM and ordinary pictures."""

import math
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.mri.extra import library
from tfunroll.io.mri.scan import Scan, counted, voxel_size_of
from tfunroll.io.picture import Picture
from tfunroll.io.planes import to_grey
from tfunroll.types import Array

_MILLIMETRES = {"meter": 1000, "micron": 0.001}


def picture_scan(picture: Picture) -> Scan:
    planes = to_grey(picture.pixels)[:, None, ..., 0]
    slices, _, rows, columns = planes.shape
    return Scan((slices, 1, rows, columns), planes.__getitem__, True, _notes("a picture", slices))


def open_nifti(path: Path) -> Scan:
    """Slices lie along the third axis, and any later axes count volumes."""
    image = library("nibabel").load(path, mmap=False)
    if image.get_data_dtype().kind not in "iufc" or image.ndim < 2:
        raise InputError("it does not hold grey or complex images")
    rows, columns, depth = (*image.shape, 1)[:3]
    slices = math.prod(image.shape[2:])
    stack = image.dataobj.reshape((rows, columns, slices))
    is_compressed = path.suffix.lower() == ".gz"
    if not is_compressed:
        stack[..., -1]  # Fails on a truncated file.
    # Each read of a compressed file would start from its beginning.
    source = cache(lambda: np.asarray(stack) if is_compressed else stack)
    unit = _MILLIMETRES.get(image.header.get_xyzt_units()[0], 1)
    is_placed = image.header["sform_code"] or image.header["qform_code"]
    return Scan(
        (slices, 1, rows, columns),
        lambda index: source()[..., index][None],
        stored_as_image=True,
        assumptions=_notes("NIfTI images", slices),
        voxel_size=voxel_size_of(*unit * image.header["pixdim"][1:4]),
        affine=np.diag([unit, unit, unit, 1]) @ image.affine if is_placed else None,
        volumes=slices // depth,
    )


def is_dicom(path: Path) -> bool:
    """By its signature, since DICOM files are often named without an extension."""
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM" and path.name.upper() != "DICOMDIR"


def open_dicom(*paths: Path) -> Scan:
    """One file, or the files of one series, which are sorted along the slices' normal."""
    pydicom = library("pydicom")
    headers = {path: pydicom.dcmread(path, stop_before_pixels=True) for path in paths}
    forms = {
        tuple(map(header.get, ("Rows", "Columns", "SamplesPerPixel", "SeriesInstanceUID")))
        for header in headers.values()
    }
    if len(forms) > 1:
        raise InputError("it holds several DICOM series; give a folder as the output")
    rows, columns, channels, _ = forms.pop()
    if not rows or not columns or channels != 1:
        raise InputError("it does not hold grey images")
    places = {path: _place(header) for path, header in headers.items()}
    frames = [
        (path, frame)
        for path in sorted(paths, key=places.__getitem__)
        for frame in range(int(headers[path].get("NumberOfFrames") or 1))
    ]

    def read(index: int) -> Array:
        path, frame = frames[index]
        values = pydicom.pixels.pixel_array(path, index=frame)
        return pydicom.pixels.apply_modality_lut(values, headers[path])[None]

    heights = sorted({height for height, _ in places.values()})
    return Scan(
        (len(frames), 1, rows, columns),
        read,
        stored_as_image=True,
        assumptions=_notes("DICOM images", len(frames)),
        voxel_size=_dicom_voxel_size(headers[paths[0]], np.diff(heights)),
    )


def _place(header: Any) -> tuple[float, int]:
    directions = np.array(header.get("ImageOrientationPatient") or [0] * 6, float)
    position = np.array(header.get("ImagePositionPatient") or [0] * 3, float)
    height = position @ np.cross(directions[:3], directions[3:])
    return round(height, 4), int(header.get("InstanceNumber") or 0)


def _dicom_voxel_size(header: Any, gaps: Array) -> tuple[float, float, float] | None:
    # Enhanced multi-frame files keep their measures in nested sequences.
    for sequence in ("SharedFunctionalGroupsSequence", "PixelMeasuresSequence"):
        header = (header.get(sequence) or [header])[0]
    stated = header.get("SpacingBetweenSlices") or header.get("SliceThickness") or 0
    spacing = np.median(gaps) if gaps.size else abs(stated)
    return voxel_size_of(*header.get("PixelSpacing") or (0, 0), spacing)


def _notes(kind: str, slices: int) -> tuple[str, ...]:
    return kind, counted(slices, "slice")
