"""Read, write and find image files of any supported format."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io import npy, photo, tiff
from tfunroll.io.atomic import atomic_path
from tfunroll.io.paths import check_destination, check_file, visible_files
from tfunroll.io.picture import Picture
from tfunroll.io.reporting import one_line_errors
from tfunroll.types import Array


@dataclass(frozen=True)
class _Format:
    read: Callable[[Path], list[Picture]]
    write: Callable[..., None]
    modes: tuple[str, ...]
    dtypes: tuple[str, ...] | None = None
    longest_side: float = math.inf


_MODES = ("grey", "RGB", "grey with alpha", "RGB with alpha")
_TIFF = _Format(tiff.read, tiff.write, (*_MODES, "CMYK", "CMYK with alpha"))
_JPEG = _Format(photo.read, photo.write, ("grey", "RGB", "CMYK"), ("uint8",), 65500)
_FORMATS = {
    ".png": _Format(photo.read, photo.write, _MODES, ("uint8", "uint16"), 1_000_000),
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".tif": _TIFF,
    ".tiff": _TIFF,
    ".bmp": _Format(photo.read, photo.write, ("grey", "RGB"), ("uint8",)),
    ".webp": _Format(photo.read, photo.write, _MODES, ("uint8",), 16383),
    ".npy": _Format(npy.read, npy.write, ("grey", "RGB", "RGB with alpha")),
}
IMAGE_SUFFIXES = tuple(_FORMATS)


def read_image(path: str | os.PathLike[str]) -> Picture:
    """Read an image file, upright and in its own type and units, or raise InputError."""
    first, *others = read_pages(path)
    if others:
        raise InputError(f"Cannot read {path} as one picture: it holds unlike pages")
    return first


def read_pages(path: str | os.PathLike[str]) -> list[Picture]:
    """As `read_image`, but a TIFF whose pages differ in size or type gives a picture for each."""
    path = Path(path)
    with one_line_errors(f"Cannot read {path}", "it is damaged, truncated or unsupported"):
        check_file(path)
        pages = _format_of(path).read(path)
        for page in pages:
            _check_values(page)
    return pages


def write_image(path: str | os.PathLike[str], picture: Picture, *more_pages: Picture) -> None:
    """Write a picture atomically in the format of the extension, or raise InputError."""
    check_writable(path, picture, *more_pages)
    with one_line_errors(f"Cannot write {path}"), atomic_path(path) as draft:
        _format_of(draft).write(draft, picture, *more_pages)


def check_writable(path: str | os.PathLike[str], picture: Picture, *more_pages: Picture) -> None:
    """Raise the InputError with which `write_image` would refuse, without writing anything."""
    path = Path(path)
    with one_line_errors(f"Cannot write {path}"):
        check_destination(path)
        for page in (picture, *more_pages):
            _check_shapes(page)
            _check_values(page)
        if more_pages and _format_of(path) is not _TIFF:
            raise InputError(f"{path.suffix} cannot hold {1 + len(more_pages)} pages; use .tif")
        if loss := _loss(_format_of(path), picture):
            better = ".tif" if _loss(_FORMATS[".png"], picture) else ".png"
            raise InputError(f"{path.suffix} cannot hold {loss}; use {better}")


def list_images(folder: str | os.PathLike[str]) -> list[Path]:
    return list_files(folder, IMAGE_SUFFIXES, "images")


def list_files(folder: str | os.PathLike[str], suffixes: tuple[str, ...], items: str) -> list[Path]:
    """The files of one kind in a folder and its subfolders, sorted, without the hidden ones."""
    paths = [path for path in visible_files(Path(folder)) if path.suffix.lower() in suffixes]
    if not paths:
        raise InputError(f"Cannot read {folder}: it has no {items} ({', '.join(suffixes)})")
    return paths


def _format_of(path: Path) -> _Format:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"its extension is not one of {', '.join(_FORMATS)}")
    return _FORMATS[path.suffix.lower()]


def _check_shapes(picture: Picture) -> None:
    pixels, alpha = picture.pixels, picture.alpha
    if pixels.ndim != 4 or pixels.shape[-1] not in (1, 3, 4) or pixels.size == 0:
        raise InputError(f"expected (planes, height, width, 1, 3 or 4) pixels, got {pixels.shape}")
    expected = (*pixels.shape[:3], 1)
    if alpha is not None and (alpha.shape, alpha.dtype) != (expected, pixels.dtype):
        raise InputError(
            f"expected {pixels.dtype} alpha of shape {expected}, got {alpha.dtype} {alpha.shape}"
        )


def _check_values(picture: Picture) -> None:
    if (dtype := picture.pixels.dtype).kind not in "uif":
        raise InputError(f"its values are {dtype.name}; expected real numbers")


def _loss(target: _Format, picture: Picture) -> str | None:
    """What the format would lose of the picture, if anything."""
    planes, height, width, channels = picture.pixels.shape
    mode = {1: "grey", 3: "RGB", 4: "CMYK"}[channels]
    mode += "" if picture.alpha is None else " with alpha"
    if target is _TIFF:
        return None
    if planes > 1 and not (target is _FORMATS[".npy"] and npy.keeps_layout(picture)):
        return f"a stack of {planes} planes"
    if target.dtypes and picture.pixels.dtype not in target.dtypes:
        return f"{picture.pixels.dtype} pixels"
    if mode not in target.modes:
        return mode
    if picture.premultiplied and picture.alpha is not None:
        return "premultiplied alpha"
    if max(height, width) > target.longest_side:
        return f"a side of more than {target.longest_side:,} pixels"
    return None


def read_gaps(path: Path) -> Array:
    """The mask in a picture: what is brighter than half-way, or opaque on a clear ground."""
    picture = read_image(path)
    if len(picture.pixels) > 1:
        raise InputError(f"Cannot use {path}: a mask has one page")
    values = picture.pixels[0].max(axis=-1).astype(np.float32)
    if picture.alpha is not None and np.ptp(picture.alpha):
        values = picture.alpha[0, ..., 0].astype(np.float32)
    # Half-way, as saving a mask as JPEG leaves faint ripples around it.
    return values > values.max() / 2
