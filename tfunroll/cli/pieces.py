"""Restoring a picture a volume at a time, and a large volume in overlapping slabs."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

import tfunroll
from tfunroll.cli.batch import Restored
from tfunroll.cli.records import combined, part_of, record_of
from tfunroll.errors import InputError
from tfunroll.io import MAX_PIXELS, Picture
from tfunroll.io.lazy import Planes, spool_for
from tfunroll.types import Array


class Piece(NamedTuple):
    pixels: Array
    indices: Array
    """Of its planes in the picture."""
    core: slice
    """The planes whose results are kept. The others are their neighbours."""


@dataclass(frozen=True)
class Cutting:
    runs: Array
    """(runs, planes): the indices of the planes that may be restored together."""
    reach: int = 0
    """How many neighbours a plane needs on either side."""
    budget: int = 1 << 23
    """The most samples in a piece, unless its planes are so large that margins would fill it."""

    def thickness(self, pixels: Array) -> int:
        """Of the pieces' cores, which are as equal as can be."""
        length, fitting = self.runs.shape[1], self.budget // math.prod(pixels.shape[1:])
        most = length if length <= fitting else max(fitting - 2 * self.reach, 2 * self.reach, 1)
        size = math.ceil(length / math.ceil(length / most))
        if min(size + 2 * self.reach, length) * math.prod(pixels.shape[1:]) > MAX_PIXELS:
            sides = "x".join(map(str, pixels.shape[1:3]))
            raise InputError(
                f"planes of {sides} are too large to restore together; give --no-depth"
            )
        return size

    def pieces(self, pixels: Array) -> Iterator[Piece]:
        length, size = self.runs.shape[1], self.thickness(pixels)
        for run in self.runs:
            shared, end = planes_at(pixels, run[:0]), 0
            for start in range(0, length, size):
                first, last = max(start - self.reach, 0), min(start + size + self.reach, length)
                # Each plane is read once and in order, as a compressed file needs.
                slab = np.concatenate([shared, planes_at(pixels, run[end:last])])
                core = slice(start - first, min(start + size, length) - first)
                yield Piece(slab, run[first:last], core)
                shared, end = slab[max(core.stop - self.reach, 0) :], last


def depth_axis_of(picture: Picture, wanted: str, unnamed: bool) -> int | None:
    """The plane axis with the first of the `wanted` names, or else perhaps the last `unnamed`."""
    if not (layout := picture.fitting_layout):
        return None
    axes = enumerate(zip(layout.plane_axes, layout.plane_shape, strict=True))
    places = {name if name in "TZCS" else "?": at for at, (name, size) in axes if size > 1}
    return next((places[name] for name in wanted + "?" * unnamed if name in places), None)


def depth_record(picture: Picture, axis: int | None) -> dict[str, str]:
    if axis is None or not picture.layout:
        return {}
    name = picture.layout.plane_axes[axis]
    return {"depth": name if name in "ZT" else "pages"}


def runs_along(picture: Picture, axis: int | None) -> Array:
    indices = np.arange(len(picture.pixels))
    if axis is None:
        return indices[None]
    assert picture.layout
    grid = np.moveaxis(indices.reshape(picture.layout.plane_shape), axis, -1)
    return grid.reshape(-1, grid.shape[-1])


def planes_at(pixels: Array, indices: Array) -> Array:
    planes = np.empty((len(indices), *pixels.shape[1:]), pixels.dtype)
    for at, index in enumerate(indices):
        planes[at] = pixels[index]
    return planes


def restore_in_pieces(
    restore: Callable[[Piece], "tfunroll.Result"],
    picture: Picture,
    cutting: Cutting,
    output: Path,
    risk: bool,
    error_map: bool = False,
    dtype: np.dtype | None = None,
) -> Restored:
    """What came from disk goes to disk. If any piece comes back as floats, they all do."""
    pixels = picture.pixels
    is_cut = cutting.thickness(pixels) < len(pixels)
    if is_cut or isinstance(pixels, Planes):
        zeros: Any = spool_for(output).planes if isinstance(pixels, Planes) else np.zeros
        whole = _Assembly(pixels, zeros, dtype or pixels.dtype, risk, error_map)
        # The work on a stack that stays on disk is long enough to be followed in a log, too.
        hidden = None if is_cut and zeros is np.zeros else not is_cut
        with tqdm(total=len(pixels), unit="plane", leave=False, delay=1, disable=hidden) as bar:
            for piece in cutting.pieces(pixels):
                count = piece.core.stop - piece.core.start
                # Blank pieces have no part in the figures, unless there are no others.
                needed = not whole.records and whole.done + count == len(pixels)
                blank = not needed and _is_blank(piece.pixels, picture.nodata)
                whole.add(piece, None if blank else restore(piece), needed)
                bar.update(count)
        image, record, errors = whole.image, combined(whole.records, whole.sizes), whole.errors
    else:
        result = restore(Piece(pixels, np.arange(len(pixels)), slice(0, len(pixels))))
        image, record = result.image, record_of(result, risk)
        errors = result.risk.error_map if error_map else None
    stored = picture if image.dtype == pixels.dtype else picture.as_float()
    return Restored(replace(stored, pixels=image), record, errors)


class _Assembly:
    """The results of the pieces so far. An error is NaN where it could not be estimated."""

    def __init__(
        self, pixels: Array, zeros: Callable[..., Array], dtype: np.dtype, risk: bool, mapped: bool
    ) -> None:
        self._zeros, self._risk, self._has_errors = zeros, risk, False
        self._errors = zeros(pixels.shape, np.float32) if mapped else None
        self.image, self.done = zeros(pixels.shape, dtype), 0
        self.records: list[dict[str, Any]] = []
        self.sizes: list[int] = []

    @property
    def errors(self) -> Array | None:
        return self._errors if self._has_errors else None

    def add(self, piece: Piece, result: "tfunroll.Result | None", needed: bool) -> None:
        kept, image = piece.indices[piece.core], result.image if result else piece.pixels
        if image.dtype.kind == "f" and self.image.dtype.kind != "f":
            floats = self._zeros(self.image.shape, np.float32)
            self.image = _copied(self.image, floats, range(len(floats)))
        _copied(image[piece.core], self.image, kept)
        self.done += len(kept)
        if result is None or not (result.noise or needed):
            return
        errors = result.risk.error_map if self._risk else None
        record, share = record_of(result, self._risk), len(kept) / len(image)
        self.records.append(part_of(record, share, _ratio(errors, piece.core)))
        self.sizes.append(len(kept))
        if self._errors is not None:
            self._has_errors |= errors is not None
            errors = np.broadcast_to(np.nan, image.shape) if errors is None else errors
            _copied(errors[piece.core], self._errors, kept)


def _copied(planes: Array, target: Array, indices: Iterable[int]) -> Array:
    for index, plane in zip(indices, planes, strict=True):
        target[index] = plane
    return target


def _is_blank(pixels: Array, nodata: float | None) -> bool:
    """Without any data, as an empty channel or the air above a masked head may be."""
    return not any(np.any(np.isfinite(plane) & (plane != nodata)) for plane in pixels)


def _ratio(error_map: Array | None, core: slice) -> float:
    """The RMS error of a slab's core over that of the whole, whose ends lack neighbours."""
    if error_map is None or core == slice(0, len(error_map)):
        return 1.0
    sums = np.array([(np.nansum(x**2, dtype=float), np.isfinite(x).sum()) for x in error_map])
    (inner, count), (whole, total) = sums[core].sum(0), sums.sum(0)
    return math.sqrt(inner / count * total / whole) if inner else 1.0
