"""Read, write and find image files of any supported format."""

import math
import os
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io import lazy, nifti, npy, ome, photo, tiff
from tfunroll.io.atomic import atomic_path
from tfunroll.io.microscopy import czi, lif, mrc, nd2, ngff
from tfunroll.io.paths import check_destination, check_file, extension, is_zarr, visible_files
from tfunroll.io.picture import Picture, check_size
from tfunroll.io.reporting import one_line_errors
from tfunroll.types import Array


@dataclass(frozen=True)
class _Format:
    read: Callable[[Path], list[Picture]]
    write: Callable[..., None] | None = None
    modes: tuple[str, ...] = ()
    dtypes: tuple[str, ...] | None = None
    longest_side: float = math.inf


_MODES = ("grey", "RGB", "grey with alpha", "RGB with alpha")
_TIFF = _Format(tiff.read, tiff.write, (*_MODES, "CMYK", "CMYK with alpha"))
_OME = _Format(tiff.read, tiff.write_ome, _MODES, ome.DTYPES)
_NIFTI = _Format(nifti.read, nifti.write, ("grey",), (*ome.DTYPES, "int64", "uint64"))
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
    **dict.fromkeys((".ome.tif", ".ome.tiff"), _OME),
    **dict.fromkeys((".nii", ".nii.gz"), _NIFTI),
    ".czi": _Format(czi.read),
    ".nd2": _Format(nd2.read),
    ".lif": _Format(lif.read),
    **dict.fromkeys((".mrc", ".mrcs", ".map", ".rec", ".st"), _Format(mrc.read)),
    **dict.fromkeys((".zarr", ".ome.zarr"), _Format(ngff.read)),
}
IMAGE_SUFFIXES = tuple(_FORMATS)


def read_image(path: str | os.PathLike[str]) -> Picture:
    """Read an image file, upright and in its own type and units, or raise InputError."""
    first, *others = read_pages(path)
    if others:
        parts = f"{1 + len(others)} scenes" if "ome_xml" in first.tiff_options else "unlike pages"
        raise InputError(f"Cannot read {path} as one picture: it holds {parts}")
    return first


def read_pages(path: str | os.PathLike[str]) -> list[Picture]:
    """As `read_image`, but with a picture for each scene, or for each of a TIFF's unlike pages."""
    return _pages(Path(path), math.inf)


def open_pages(path: str | os.PathLike[str]) -> list[Picture]:
    """As `read_pages`, but a large stack stays on disk, and may have any number of planes."""
    return _pages(Path(path), lazy.IN_MEMORY)


def _pages(path: Path, most_loaded: float) -> list[Picture]:
    with _reading(path):
        if not is_zarr(path):
            check_file(path)
        pages = _format_of(path).read(path)
        for page in pages:
            _check_values(page)
            check_size(page.pixels.shape[1:])
        size, planes = sum(x.pixels.size for x in pages), sum(len(x.pixels) for x in pages)
        if size <= most_loaded or planes == 1:
            check_size((size,))
            return [replace(page, pixels=np.asarray(page.pixels)) for page in pages]
        pages[-1].pixels[-1]  # A file that is cut short fails now, and not hours into the work.
    return [replace(page, pixels=_guarded(path, page.pixels)) for page in pages]


def _reading(path: Path) -> AbstractContextManager[None]:
    return one_line_errors(f"Cannot read {path}", "it is damaged, truncated or unsupported")


def _guarded(path: Path, pixels: Array) -> Array:
    def read(index: int) -> Array:
        with _reading(path):
            return pixels[index]

    is_lazy = isinstance(pixels, lazy.Planes)
    return lazy.on_disk(pixels.shape, pixels.dtype, read) if is_lazy else pixels


def write_image(path: str | os.PathLike[str], picture: Picture, *more_pages: Picture) -> None:
    """Write a picture atomically in the format of the extension, or raise InputError."""
    check_writable(path, picture, *more_pages)
    write = _format_of(Path(path)).write
    assert write
    with one_line_errors(f"Cannot write {path}"), atomic_path(path) as draft:
        write(draft, picture, *more_pages)


def check_writable(path: str | os.PathLike[str], picture: Picture, *more_pages: Picture) -> None:
    """Raise the InputError with which `write_image` would refuse, without writing anything."""
    path = Path(path)
    with one_line_errors(f"Cannot write {path}"):
        check_destination(path)
        for page in (picture, *more_pages):
            _check_shapes(page)
            _check_values(page)
        target = _format_of(path)
        if target.write is None:
            raise InputError(f"{extension(path)} is read but not written; use .ome.tif")
        if more_pages and target not in (_TIFF, _OME):
            raise InputError(f"{extension(path)} cannot hold {1 + len(more_pages)} pages; use .tif")
        for page in (picture, *more_pages):
            if loss := _loss(target, page):
                better = (x for x in (".nii", ".png", ".tif") if not _loss(_FORMATS[x], page))
                advice = next((f"; use {x}" for x in better), "")
                raise InputError(f"{extension(path)} cannot hold {loss}{advice}")


def writable_names(names: list[Path]) -> list[Path]:
    """Those of formats that are only read become OME-TIFF. a.czi and a.nd2 stay apart."""

    def renamed(name: Path) -> Path:
        suffix = extension(name)
        if suffix not in _FORMATS or _FORMATS[suffix].write:
            return name if suffix in _FORMATS else Path(f"{name}.ome.tif")
        return Path(f"{str(name)[: -len(suffix)]}.ome.tif")

    uses = Counter(str(renamed(name)).casefold() for name in names)
    return [
        Path(f"{name}.ome.tif") if new != name and uses[str(new).casefold()] > 1 else new
        for name, new in zip(names, map(renamed, names), strict=True)
    ]


def list_images(folder: str | os.PathLike[str]) -> list[Path]:
    return list_files(folder, IMAGE_SUFFIXES, "images")


def list_files(folder: str | os.PathLike[str], suffixes: tuple[str, ...], items: str) -> list[Path]:
    """The files of one kind in a folder and its subfolders, sorted, without the hidden ones."""
    paths = [path for path in visible_files(Path(folder)) if suffix_of(path) in suffixes]
    if not paths:
        raise InputError(f"Cannot read {folder}: it has no {items} ({', '.join(suffixes)})")
    return paths


def suffix_of(path: Path) -> str:
    return ".zarr" if is_zarr(path) else extension(path)


def _format_of(path: Path) -> _Format:
    if suffix_of(path) not in _FORMATS:
        raise InputError(f"its extension is not one of {', '.join(_FORMATS)}")
    return _FORMATS[suffix_of(path)]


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
    if target is _NIFTI and not nifti.keeps_geometry(picture):
        return "a picture without the geometry of a NIfTI file"
    if target is not _NIFTI and nifti.scaling(picture) != (1, 0):
        return "the scaling of NIfTI values"
    if target is _TIFF:
        return None
    if (
        target is _OME
        and "ome_xml" not in picture.tiff_options
        and ome.plane_sizes(picture) is None
    ):
        return "axes other than time, channel and depth"
    is_stack = planes > 1 and target not in (_OME, _NIFTI)
    if is_stack and not (target is _FORMATS[".npy"] and npy.keeps_layout(picture)):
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
