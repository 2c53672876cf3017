"""Cutting a plane into tiles that a network restores exactly as it would the whole."""

import math
from collections.abc import Callable

import numpy as np

from tfunroll.layers.shrinkage import GRID
from tfunroll.types import Array, Tensor

TILE = 768


def in_tiles(run: Callable[[Array], Tensor], plane: Array, radius: int, tile: int = TILE) -> Array:
    """`run(plane)` in bounded memory, for a function that sees `radius` pixels far."""
    restored = np.empty(plane.shape, np.float32)
    for rows, read_rows, kept_rows in _spans(plane.shape[0], tile, radius):
        for columns, read_columns, kept_columns in _spans(plane.shape[1], tile, radius):
            piece = np.asarray(run(plane[read_rows, read_columns]))
            restored[rows, columns] = piece[kept_rows, kept_columns]
    return restored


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
