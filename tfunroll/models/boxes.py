"""Cutting a volume into overlapping boxes, so that memory does not grow with it."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from keras import ops

from tfunroll.layers.shrinkage import GRID
from tfunroll.models.volumes import VolumeNetwork
from tfunroll.types import Array, Example, Tensor

NETWORK_VOXELS = 500_000
"""A network needs about 300 bytes for each."""

Window = tuple[slice, ...]


class Box(NamedTuple):
    """What a box writes, what it reads, and which of that it keeps."""

    written: Window
    read: Window
    kept: Window

    @property
    def size(self) -> int:
        return math.prod(span.stop - span.start for span in self.written)

    def fading(self, reach: Sequence[int]) -> Array:
        """Weights for what was read, which cross-fade to 1 with those of the other boxes."""

        def ramp(read: slice, kept: slice, width: int) -> Array:
            places = np.arange(read.stop - read.start, dtype=np.float32) + 0.5
            rise = np.clip(0.5 + (places - kept.start) / width, 0, 1) if kept.start else 1
            fall = np.clip(0.5 + (places - kept.stop) / width, 0, 1) * (kept.stop < len(places))
            return np.asarray(rise - fall, np.float32)

        return functools.reduce(np.multiply.outer, map(ramp, self.read, self.kept, reach))


def boxes(shape: Sequence[int], reach: Sequence[int], voxels: int) -> list[Box]:
    """Each reads `reach` farther than it writes, and at most `voxels` if the reach allows."""
    steps, counts = np.array(shape), np.ones(3, int)
    while np.minimum(steps + 2 * np.array(reach), shape).prod() > voxels:
        axis = int(np.argmax(steps / reach))
        if steps[axis] <= max(2 * reach[axis], GRID):
            break
        counts[axis] += 1
        steps[axis] = GRID * math.ceil(shape[axis] / counts[axis] / GRID)

    def spans(length: int, step: int, margin: int) -> list[tuple[slice, ...]]:
        ends = [(at, min(at + step, length), max(at - margin, 0)) for at in range(0, length, step)]
        return [
            (slice(a, b), slice(first, min(b + margin, length)), slice(a - first, b - first))
            for a, b, first in ends
        ]

    along = map(spans, shape, steps.tolist(), reach)
    return [Box(*zip(*each, strict=True)) for each in itertools.product(*along)]


def run_in_boxes(
    network: Callable[[Example], Tensor],
    inputs_in: Callable[[Window], Example],
    into: Array,
    done: Callable[[int], object] = int,
) -> Array:
    """Fill a (depth, height, width) array, and say how many voxels are `done` after each box."""
    for box in boxes(into.shape, VolumeNetwork.REACH, NETWORK_VOXELS):
        result = network({name: _on_grid(x)[None] for name, x in inputs_in(box.read).items()})
        into[box.written] = ops.convert_to_numpy(result)[0][box.kept]
        done(box.size)
    return into


def _on_grid(values: Array) -> Array:
    if values.ndim < 3:
        return values
    extra = [(0, -length % GRID) for length in values.shape[-2:]]
    return np.pad(values, [(0, 0)] * (values.ndim - 2) + extra, "symmetric")
