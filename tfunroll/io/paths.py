"""Finding files, and checking their paths before any format is involved."""

import os
from pathlib import Path

from tfunroll.errors import InputError

_ZARR_MARKS = ("zarr.json", ".zgroup", ".zarray")
_DOUBLE_SUFFIXES = (".nii.gz", ".ome.tif", ".ome.tiff", ".ome.zarr")


def extension(path: Path) -> str:
    """In lower case, with both parts of one such as .nii.gz."""
    double = "".join(path.suffixes[-2:]).lower()
    return double if double in _DOUBLE_SUFFIXES else path.suffix.lower()


def is_zarr(path: Path) -> bool:
    """A Zarr store is a folder that counts as one file."""
    return path.is_dir() and any((path / mark).is_file() for mark in _ZARR_MARKS)


def is_folder(path: Path) -> bool:
    return path.is_dir() and not is_zarr(path)


def visible_files(folder: Path) -> list[Path]:
    """The files in a folder and its subfolders, sorted, without the hidden ones."""
    if not folder.is_dir():
        raise InputError(f"Cannot read {folder}: there is no such folder")
    found = []
    for parent, folders, files in os.walk(folder):
        paths = [Path(parent, name) for name in folders + files if not name.startswith(".")]
        found += [path for path in paths if path.is_file() or is_zarr(path)]
        folders[:] = [path.name for path in paths if is_folder(path)]
    return sorted(found)


def check_file(path: Path) -> None:
    size = path.stat().st_size
    if not path.is_file():
        raise InputError("it is a folder" if path.is_dir() else "it is not a regular file")
    if size == 0:
        raise InputError("it is empty")


def check_destination(path: Path) -> None:
    if path.is_dir():
        raise InputError("it is a folder")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{folder} is not a writable folder")
