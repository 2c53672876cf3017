"""Images that are named by a folder, a file, or a list of files and arrays."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.images import IMAGE_SUFFIXES, list_files, read_pages
from tfunroll.io.paths import is_folder
from tfunroll.io.reporting import one_line_errors
from tfunroll.planes import as_stack, check_pixels, split_planes
from tfunroll.types import Array

Source = Path | Array
"""An image file, or an image in memory."""
Collection = str | os.PathLike[str] | Sequence[str | os.PathLike[str] | Array]
"""A folder, a file, or several files and arrays."""


def read_planes(source: Source) -> list[Array]:
    if isinstance(source, Path):
        pages = read_pages(source)
        with one_line_errors(f"Cannot use {source}"):
            for page in pages:
                check_pixels(page.pixels)
        return [plane for page in pages for plane in split_planes(page.pixels)]
    check_pixels(source)
    return split_planes(as_stack(source))


def list_sources(
    collection: Collection, suffixes: tuple[str, ...] = IMAGE_SUFFIXES, items: str = "images"
) -> list[Source]:
    if isinstance(collection, str | os.PathLike):
        path = Path(collection)
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        return list(list_files(path, suffixes, items)) if is_folder(path) else [path]
    if len(collection) == 0:
        raise InputError(f"there are no {items}")
    return [item if isinstance(item, np.ndarray) else Path(item) for item in collection]


def short_name(collection: Collection, items: str = "images") -> str:
    """A name without the path, for cards, which get shared."""
    if isinstance(collection, str | os.PathLike):
        return Path(collection).resolve().name
    return f"{len(collection)} {items}"
