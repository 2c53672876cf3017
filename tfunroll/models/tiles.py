"""Cutting a plane into overlapping tiles, so that memory does not grow with the picture."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tfunroll.layers.shrinkage import GRID
from tfunroll.types import Array, Tensor

TILE = 768


def in_tiles(
    run: Callable[[Array], Sequence[Tensor]], plane: Array, radius: int, tile: int = TILE
) -> list[Array]:
    """`run(plane)` in bounded memory, for a function that sees `radius` pixels far.

    Each of its results has the size of its input, or a multiple of that.
    """
    wholes: dict[int, Array] = {}
    for rows, read_rows, kept_rows in _spans(plane.shape[0], tile, radius):
        for columns, read_columns, kept_columns in _spans(plane.shape[1], tile, radius):
            read = plane[read_rows, read_columns]
            for index, piece in enumerate(map(np.asarray, run(read))):
                zoom = len(piece) // len(read)
                if index not in wholes:
                    wholes[index] = np.empty(np.multiply(plane.shape, (zoom, zoom, 1)), np.float32)
                kept = piece[_zoomed(zoom, kept_rows, kept_columns)]
                wholes[index][_zoomed(zoom, rows, columns)] = kept
    return list(wholes.values())


def _zoomed(zoom: int, *spans: slice) -> tuple[slice, ...]:
    return tuple(slice(span.start * zoom, span.stop * zoom) for span in spans)


def _spans(length: int, tile: int, radius: int) -> list[tuple[slice, slice, slice]]:
    """For each tile along one side: what it writes, what it reads, and which of that it keeps.

    Tiles start on the network's grid and read as far as it sees, so they agree to rounding.
    """
    margin = GRID * math.ceil(radius / GRID)
    count = max(1, math.ceil((length - 2 * margin) / tile))
    step = GRID * math.ceil(length / count / GRID)
    spans = []
    for start in range(0, length, step):
        first = max(start - margin, 0)
        kept = slice(start - first, start - first + step)
        spans.append((slice(start, start + step), slice(first, start + step + margin), kept))
    return spans
