"""Open and find MRI files of any supported format."""

import os
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.images import read_image
from tfunroll.io.mri import bart, dicom, images, variables
from tfunroll.io.mri.arrays import open_arrays
from tfunroll.io.mri.hdf5 import open_hdf5
from tfunroll.io.mri.noncartesian import samples_scan
from tfunroll.io.mri.scan import NO_HINTS, Hints, Scan, finite
from tfunroll.io.mri.trajectories import Shape, Trajectory, read_trajectory, trajectory_among
from tfunroll.io.paths import check_file, visible_files
from tfunroll.io.reporting import one_line_errors

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".mrd", ".ismrmrd")
NIFTI_SUFFIXES = (".nii", ".nii.gz")
DICOM_SUFFIXES = (".dcm", ".ima")
PICTURE_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp", ".webp")
ARRAY_READERS: dict[str, Callable[[Path], list[variables.Variable]]] = {
    ".npy": variables.read_npy,
    ".npz": variables.read_npz,
    ".mat": variables.read_mat,
    ".cfl": bart.read_cfl,
    ".hdr": bart.read_cfl,
} | dict.fromkeys(HDF5_SUFFIXES, variables.read_hdf5)
SUFFIXES = (*ARRAY_READERS, *NIFTI_SUFFIXES, *DICOM_SUFFIXES, *PICTURE_SUFFIXES)

_VENDOR_FILES = {
    r".*\.dat": ("a Siemens raw (twix) file", "siemens_to_ismrmrd"),
    r".*\.7|scanarchive.*\.h5": ("a GE P-file or ScanArchive", "ge_to_ismrmrd"),
    r".*\.(raw|lab|sin|data|list|cpx)": ("a Philips raw file", "philips_to_ismrmrd"),
    r"fid|ser|2dseq|acqp|method|rawdata\.job\d+": ("a Bruker file", "bruker_to_ismrmrd"),
}
_PICKLE_SUFFIXES = (".pkl", ".pickle", ".pt", ".pth")


def open_scan(
    path: str | os.PathLike[str],
    hints: Hints = NO_HINTS,
    trajectory: Trajectory | None = None,
    shape: Shape | None = None,
) -> Scan:
    """Open a file, or a folder that holds one DICOM series, or raise InputError.

    `shape` is that of a non-Cartesian scan's image, and by default follows from its trajectory.
    """
    path = Path(path)
    scan = _open_picture(path) if suffix_of(path) in PICTURE_SUFFIXES else None
    with reading(path):
        scan = scan or _open(path, hints, trajectory, shape)
        if scan.samples is None and (trajectory or shape):
            raise InputError(
                "--trajectory and --shape are for non-Cartesian k-space, which it is not"
            )

    def guarded(read: Callable[[int], Any]) -> Callable[[int], Any]:
        def read_or_refuse(index: int) -> Any:
            with reading(path):
                values = read(index)
                return finite(values) if isinstance(values, np.ndarray) else values

        return read_or_refuse

    return replace(
        scan,
        read=guarded(scan.read),
        calibration=scan.calibration and guarded(scan.calibration),
        samples=scan.samples and guarded(scan.samples),
    )


def open_trajectory(path: str | os.PathLike[str], variable: str | None = None) -> Trajectory:
    """With its density weights, if they lie beside it."""
    with reading(Path(path)):
        return read_trajectory(read_arrays(Path(path), "a trajectory"), variable)


def read_arrays(path: Path, content: str) -> list[variables.Variable]:
    check_file(path)
    if (suffix := suffix_of(path)) not in ARRAY_READERS:
        raise InputError(f"a file with {content} is one of {', '.join(ARRAY_READERS)}")
    return ARRAY_READERS[suffix](path)


def list_scans(folder: str | os.PathLike[str]) -> list[Path]:
    """The MRI files in a folder and its subfolders, sorted, without the hidden ones."""
    paths = [path for path in visible_files(Path(folder)) if _is_scan(path)]
    if not paths:
        raise InputError(f"Cannot read {folder}: it has no MRI files ({', '.join(SUFFIXES)})")
    return paths


def scans_at(path: str | os.PathLike[str]) -> list[Path]:
    """A file, or those of a folder."""
    return list_scans(path) if Path(path).is_dir() else [Path(path)]


def suffix_of(path: Path) -> str:
    """In lower case, with .nii.gz as one."""
    return ".nii.gz" if path.name.lower().endswith(".nii.gz") else path.suffix.lower()


def reading(path: Path) -> AbstractContextManager[None]:
    return one_line_errors(f"Cannot read {path}", "it is damaged, truncated or unsupported")


def _open(path: Path, hints: Hints, trajectory: Trajectory | None, shape: Shape | None) -> Scan:
    if path.is_dir():
        series = [each for each in visible_files(path) if dicom.is_dicom(each)]
        if not series:
            raise InputError("it is a folder without DICOM files")
        return dicom.open_dicom(*series)
    check_file(path)
    _refuse_by_name(path)
    suffix = suffix_of(path)
    if suffix in HDF5_SUFFIXES:
        return open_hdf5(path, hints, trajectory, shape)
    if suffix in (".cfl", ".hdr"):
        return bart.open_cfl(path, hints, trajectory, shape)
    if suffix in ARRAY_READERS:
        arrays = ARRAY_READERS[suffix](path)
        if trajectory := trajectory or trajectory_among(arrays):
            return samples_scan(arrays, trajectory, hints, shape)
        return open_arrays(arrays, hints)
    if suffix in NIFTI_SUFFIXES:
        return images.open_nifti(path)
    if suffix in DICOM_SUFFIXES or dicom.is_dicom(path):
        return dicom.open_dicom(path)
    raise InputError(f"it is not DICOM, and its extension is not one of {', '.join(SUFFIXES)}")


def _open_picture(path: Path) -> Scan:
    picture = read_image(path)
    with reading(path):
        finite(picture.pixels)
        return images.picture_scan(picture)


def _refuse_by_name(path: Path) -> None:
    if suffix_of(path) in _PICKLE_SUFFIXES:
        raise InputError("it is a pickle, which is never loaded; save the array as .npy")
    for pattern, (kind, converter) in _VENDOR_FILES.items():
        if re.fullmatch(pattern, path.name.lower()) and not dicom.is_dicom(path):
            raise InputError(
                f"it is named like {kind}, and vendors' raw formats are not supported; "
                f"convert it to ISMRMRD with {converter}"
            )


def _is_scan(path: Path) -> bool:
    if (suffix := suffix_of(path)) in SUFFIXES:
        return suffix != ".hdr"
    return os.access(path, os.R_OK) and dicom.is_dicom(path)
