"""Restoring a picture a volume at a time, and a large volume in overlapping slabs."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

import tfunroll
from tfunroll.cli.batch import Restored
from tfunroll.cli.records import combined, part_of, record_of
from tfunroll.io import Picture
from tfunroll.io.blocks import windows
from tfunroll.io.lazy import Planes, spool_for
from tfunroll.types import Array

PIECE = 1 << 23
"""How many samples are restored at a time, where planes and their margins are no larger."""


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

    def pieces(self, pixels: Array) -> Iterator[Piece]:
        length = self.runs.shape[1]
        # Margins are restored twice, so a slab is several times as thick as they are.
        most = max(PIECE // math.prod(pixels.shape[1:]), 8 * self.reach, 1)
        size = math.ceil(length / math.ceil(length / most))
        for run in self.runs:
            # Each plane is read once and in order, as a compressed file needs.
            blocks = (planes_at(pixels, run[at : at + size]) for at in range(0, length, size))
            for number, (slab, lead, count) in enumerate(windows(blocks, size, self.reach)):
                yield Piece(
                    slab, run[number * size - lead :][: len(slab)], slice(lead, lead + count)
                )


def depth_axis_of(picture: Picture, depth: bool | None) -> int | None:
    """Which plane axis is Z, or else T, or with `depth` the last that is not a channel."""
    if depth is False or not (layout := picture.fitting_layout):
        return None
    axes = zip(layout.plane_axes, layout.plane_shape, strict=True)
    names = {name: at for at, (name, size) in enumerate(axes) if size > 1 and name not in "CS"}
    return names.get("Z", names.get("T", max(names.values(), default=None) if depth else None))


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
    return np.stack([pixels[at] for at in indices])


def restore_in_pieces(
    restore: Callable[[Piece], "tfunroll.Result"],
    picture: Picture,
    cutting: Cutting,
    stored: Picture,
    output: Path,
    risk: bool,
    error_map: bool = False,
) -> Restored:
    """`stored` is the picture in the result's type. What came from disk goes to disk."""
    pixels, on_disk = picture.pixels, isinstance(picture.pixels, Planes)
    empty: Callable[..., Any] = spool_for(output).planes if on_disk else np.empty
    restored = empty(pixels.shape, stored.pixels.dtype)
    errors = empty(pixels.shape, np.float32) if error_map else None
    records, weights, left, mapped = [], [], len(pixels), False
    # A job that takes this long is followed in a log, too.
    with tqdm(
        total=left, unit="plane", leave=False, delay=1, disable=False if on_disk else None
    ) as bar:
        for piece in cutting.pieces(pixels):
            kept = piece.indices[piece.core]
            left -= len(kept)
            image, local = piece.pixels, None
            if not _is_blank(piece.pixels, picture.nodata) or not (records or left):
                result = restore(piece)
                image, local = result.image, result.risk.error_map if risk else None
                if result.noise or not (records or left):
                    share = len(kept) / len(image)
                    records.append(
                        part_of(record_of(result, risk), share, _ratio(local, piece.core))
                    )
                    weights.append(len(kept))
                    mapped |= local is not None
                    local = np.broadcast_to(np.nan, image.shape) if local is None else local
                del result
            for at, index in enumerate(kept, piece.core.start):
                restored[index] = image[at]
                if errors is not None:
                    errors[index] = np.zeros(image.shape[1:]) if local is None else local[at]
            del image, local
            bar.update(len(kept))
    record = combined(records, weights) if len(records) > 1 else records[0]
    return Restored(replace(stored, pixels=restored), record, errors if mapped else None)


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
