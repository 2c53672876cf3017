"""Cutting a plane into overlapping tiles, so that memory does not grow with the picture."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from tfunroll.layers.shrinkage import GRID
from tfunroll.types import Array, Tensor

TILE = 640
AVERAGED_SAMPLES = 1 << 22


class _Span(NamedTuple):
    """Along one side: what a tile writes, what it reads, and which of that it keeps."""

    written: slice
    read: slice
    kept: slice


@dataclass(frozen=True)
class Tiling:
    """For a function that sees `radius` pixels far. With None it gets any array in one piece."""

    radius: int | None = None
    side: int = TILE
    wraps: bool = False
    """Whether tiles at a border see the opposite one."""

    def apply(
        self,
        function: Callable[..., Sequence[Tensor]],
        *planes: Array,
        summed: int = 0,
        into: Array | None = None,
    ) -> list[Any]:
        """`function(*planes)`, which is given float32. The last `summed` results are only added up.

        Each result has the size of the planes, or a multiple of that. The first is written `into`
        an array, if there is one.
        """
        if self.radius is None:
            outputs = list(map(np.array, function(*map(_as_float32, planes))))
            if into is not None:
                into[...], outputs[0] = outputs[0], into
            return [_total(x) if at >= len(outputs) - summed else x for at, x in enumerate(outputs)]
        results: dict[int, Any] = {} if into is None else {0: into}
        height, width, _ = planes[0].shape
        for rows, columns in itertools.product(self._spans(height), self._spans(width)):
            pieces = [self._piece(plane, rows.read, columns.read) for plane in planes]
            outputs = list(map(np.asarray, function(*pieces)))
            for at, output in enumerate(outputs):
                zoom = len(output) // len(pieces[0])
                kept = output[_zoomed(zoom, rows.kept, columns.kept)]
                if at >= len(outputs) - summed:
                    results[at] = results.get(at, 0.0) + _total(kept)
                    continue
                if at not in results:
                    results[at] = np.empty((zoom * height, zoom * width, kept.shape[-1]), "float32")
                results[at][_zoomed(zoom, rows.written, columns.written)] = kept
        return list(results.values())

    def _spans(self, length: int) -> Iterator[_Span]:
        """Tiles start on the network's grid and read as far as it sees, so agree to rounding."""
        margin = GRID * math.ceil((self.radius or 0) / GRID)
        # Whatever one tile reads is itself one tile.
        count = 1 if length <= self.side + 2 * margin else math.ceil(length / self.side)
        step = GRID * math.ceil(length / count / GRID)
        for start in range(0, length, step):
            stop = min(start + step, length)
            first = start - margin if self.wraps else max(start - margin, 0)
            kept = slice(start - first, stop - first)
            yield _Span(slice(start, stop), slice(first, stop + margin), kept)

    def _piece(self, plane: Array, rows: slice, columns: slice) -> Array:
        if not self.wraps:
            return _as_float32(plane[rows, columns])
        strip = plane.take(np.r_[rows], axis=0, mode="wrap")
        return _as_float32(strip.take(np.r_[columns], axis=1, mode="wrap"))


def strips(values: Array) -> list[slice]:
    """Runs of rows, for arithmetic whose temporaries would otherwise be as large as the picture."""
    rows = 16 * math.ceil(TILE**2 * len(values) / values.size / 16)
    return [slice(start, start + rows) for start in range(0, len(values), rows)]


def thinned(plane: Tensor) -> Tensor:
    """All rows of an ordinary plane, and enough of a large one's to take averages over."""
    size = plane.size if isinstance(plane, np.ndarray) else ops.size(plane)
    # An odd step sees both rows of a sensor's colour pattern.
    return plane[:: size // (2 * AVERAGED_SAMPLES) * 2 + 1]


def _as_float32(values: Array) -> Array:
    return np.asarray(values, np.float32)


def _total(values: Array) -> float:
    return float(values.sum(dtype=np.float64))


def _zoomed(zoom: int, *spans: slice) -> tuple[slice, ...]:
    return tuple(slice(span.start * zoom, span.stop * zoom) for span in spans)
