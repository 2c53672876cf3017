"""Scans that are stored as images: NIfTI and ordinary pictures."""

import math
from functools import cache
from pathlib import Path

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.extra import library
from tfunroll.io.mri.scan import Scan, counted, voxel_size_of
from tfunroll.io.picture import Picture
from tfunroll.planes import to_grey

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
    space = int(image.header["sform_code"] or image.header["qform_code"])
    return Scan(
        (slices, 1, rows, columns),
        lambda index: source()[..., index][None],
        stored_as_image=True,
        assumptions=_notes("NIfTI images", slices),
        voxel_size=voxel_size_of(*unit * image.header["pixdim"][1:4]),
        affine=np.diag([unit, unit, unit, 1]) @ image.affine if space else None,
        space=space,
        volumes=slices // depth,
    )


def _notes(kind: str, slices: int) -> tuple[str, ...]:
    return kind, counted(slices, "slice")
