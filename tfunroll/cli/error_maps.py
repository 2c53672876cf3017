"""Writing `denoise --error-map`: a figure to look at, or the values in the picture's layout."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from skimage.util import montage

from tfunroll.errors import InputError
from tfunroll.io import Picture, acquisition_of, check_writable, nifti, ome, write_image
from tfunroll.io.lazy import on_disk
from tfunroll.io.paths import extension
from tfunroll.types import Array

FIGURE_SUFFIXES = (".png", ".jpg", ".jpeg")
VALUE_SUFFIXES = (".tif", ".tiff", ".npy", ".ome.tif", ".ome.tiff", ".nii", ".nii.gz")


def check_error_map(path: Path, pages: list[Picture]) -> None:
    if extension(path) in VALUE_SUFFIXES:
        check_writable(path, *_pictures(path, pages, [None] * len(pages)))
    elif extension(path) not in FIGURE_SUFFIXES:
        suffixes = ", ".join(FIGURE_SUFFIXES + VALUE_SUFFIXES)
        raise InputError(f"{path}: an error map is one of {suffixes}")


def write_error_map(path: Path, pages: list[Picture], maps: list[Array | None]) -> None:
    """A page without a map is NaN."""
    if extension(path) in VALUE_SUFFIXES:
        write_image(path, *_pictures(path, pages, maps))
        return
    from tfunroll.evaluation.figures import save_error_map

    step = math.isqrt(len(pages))
    flat = [_rms(_values(*each))[::step, ::step] for each in zip(pages, maps, strict=True)]
    sheets = np.full((len(flat), *np.max([x.shape for x in flat], axis=0)), np.nan, np.float32)
    for sheet, each in zip(sheets, flat, strict=True):
        sheet[: each.shape[0], : each.shape[1]] = each
    save_error_map(path, montage(sheets, fill=np.nan)[None, ..., None])


def _values(page: Picture, errors: Array | None) -> Array:
    """In the units that a viewer shows."""
    shape, slope = page.pixels.shape, nifti.unit(page)
    if errors is None:
        return on_disk(shape, np.float32, lambda _: np.full(shape[1:], np.nan))
    return on_disk(shape, np.float32, lambda at: slope * errors[at])


def _pictures(path: Path, pages: list[Picture], maps: list[Array | None]) -> list[Picture]:
    pictures = [Picture(_values(*each)) for each in zip(pages, maps, strict=True)]
    if extension(path).startswith(".nii") and (header := pages[0].nifti_header) is not None:
        return [replace(pictures[0], nifti_header=nifti.for_errors(header))]
    if not extension(path).startswith(".ome"):
        return pictures
    laid_out = [replace(x, layout=y.layout) for x, y in zip(pictures, pages, strict=True)]
    return ome.described(list(zip(laid_out, map(acquisition_of, pages), strict=True)))


def _rms(errors: Array) -> Array:
    """Over the planes and channels that have an estimate."""
    total, count = np.zeros((2, *errors.shape[1:3]))
    for plane in errors:
        total += np.nansum(plane**2, axis=-1)
        count += np.isfinite(plane).sum(axis=-1)
    return np.sqrt(total / np.where(count, count, np.nan))
