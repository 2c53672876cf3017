"""Finding files, and checking their paths before any format is involved."""

import os
from pathlib import Path

from tfunroll.errors import InputError


def visible_files(folder: Path) -> list[Path]:
    """The files in a folder and its subfolders, sorted, without the hidden ones."""
    if not folder.is_dir():
        raise InputError(f"Cannot read {folder}: there is no such folder")
    return sorted(
        path
        for path in folder.rglob("*")
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and path.is_file()
    )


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
