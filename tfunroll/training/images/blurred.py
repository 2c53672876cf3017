"""Learning to deblur."""

import functools
from dataclasses import dataclass, field

import numpy as np
from keras import ops

from tfunroll.operators import CircularBlur, OpenBlur, Operator
from tfunroll.operators.blur import MaskedBlur, negligible_border
from tfunroll.simulate.kernels import random_kernel
from tfunroll.simulate.noise import Normal, as_index, as_uniform
from tfunroll.training.images.degraded import Degraded
from tfunroll.types import Array, Example, Tensor


@dataclass(frozen=True)
class Blurred(Degraded):
    """Blur by `kernel`, or by Gaussians, disks, streaks and shakes drawn at random."""

    kernel: Array | None = field(default=None, compare=False)
    open_share: float = 0.0
    """How often a patch's axis has open borders. Otherwise it wraps around, which costs less."""

    def operator(self, example: Example) -> Operator:
        if "margins" in example:
            return _Window(example["kernel"], example["margins"], example["clean"].shape[1])
        return CircularBlur(example["kernel"])

    def draw(self, batch: int, normal: Normal, validating: bool) -> Example:
        kernels = _random_kernels() if self.kernel is None else self.kernel[None]
        chosen = ops.take(kernels, as_index(len(kernels), normal((batch,))), axis=0)
        example = super().draw(batch, normal, validating) | {"kernel": chosen}
        if self.open_share and not validating:
            is_open = as_uniform(normal((batch, 2))) < self.open_share
            reach = np.array(kernels.shape[1:], np.int32) // 2 - negligible_border(chosen)
            example["margins"] = ops.where(is_open, reach, 0)
        return example

    def counted(self, example: Example) -> Tensor:
        operator = self.operator(example)
        return operator.recorded if isinstance(operator, _Window) else super().counted(example)


class _Window(MaskedBlur):
    """`OpenBlur` with the patch as its scene, and (batch, 2) margins. An axis with none wraps."""

    max_iterations = 3

    def __init__(self, kernel: Tensor, margins: Tensor, side: int) -> None:
        self.margins, self.side = margins, side
        to_edge = np.minimum(np.arange(side), np.arange(side)[::-1]).astype("int32")
        inside = ops.cast(ops.greater_equal(to_edge, margins[..., None]), "float32")
        recorded = inside[:, 0, :, None, None] * inside[:, 1, None, :, None]
        super().__init__(kernel, recorded)

    def start(self, measurement: Tensor) -> Tensor:
        for axis in (1, 2):
            taps, margin = self.kernel.shape[axis], self.margins[:, axis - 1, None]
            positions = np.arange(-(taps // 2), self.side + (taps - 1) // 2, dtype="int32")
            continued = ops.minimum(ops.maximum(positions, margin), self.side - 1 - margin)
            sources = ops.where(margin > 0, continued, positions % self.side)
            sources = ops.expand_dims(sources, (3 - axis, 3))
            measurement = ops.take_along_axis(measurement, sources, axis)
        return OpenBlur(ops.flip(ops.flip(self.kernel, 1), 2)).forward(measurement)


@functools.cache
def _random_kernels() -> Array:
    rng = np.random.default_rng(0)
    return np.array([random_kernel(rng) for _ in range(1000)], np.float32)
