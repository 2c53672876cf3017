"""Learning to deblur."""

import functools
from dataclasses import dataclass, field

import numpy as np
from keras import ops
from numpy.random import Generator

from tfunroll.operators import CircularBlur, Masking, Operator
from tfunroll.operators.blur import MaskedBlur
from tfunroll.simulate.degradations import Degradation, blurred_capture, convolved, misjudged
from tfunroll.simulate.holes import random_mask
from tfunroll.simulate.kernels import random_kernel
from tfunroll.training.images.degraded import Degraded
from tfunroll.types import Array, Example, Tensor

REAL_SHARE = 0.58
INPAINTING_SHARE = 0.06
OTHER_OPERATOR_SHARE = 0.07
"""A user's operator gets no screening of its residual, so these examples get none either."""


@dataclass(frozen=True)
class Blurred(Degraded):
    """Blur by `kernel`, or by Gaussians, disks, streaks and shakes drawn at random."""

    kernel: Array | None = field(default=None, compare=False)
    open_share: float = 0.0
    """How often a patch's axis has open borders. Otherwise it wraps around, which costs less."""

    def operator(self, example: Example) -> Operator:
        return _Window(example) if "margins" in example else CircularBlur(example["kernel"])

    def example(self, patches: Array, rng: Generator, validating: bool = False) -> Example:
        count, side = patches.shape[:2]
        kernels, members, masks = [], [], np.ones_like(patches[..., :1])
        plain = rng.random(size=(count,)) < OTHER_OPERATOR_SHARE * (self.real and not validating)
        sigmas = self.sigmas(count, rng, validating) / 255
        for at, (patch, sigma) in enumerate(zip(patches / 255, sigmas, strict=True)):
            kernel = self._kernel(rng)
            masked = self.real and rng.random() < (0.65 if plain[at] else INPAINTING_SHARE)
            real = self.real and not plain[at] and not masked and rng.random() < REAL_SHARE
            if masked:
                kernel, masks[at, ..., 0] = (
                    np.pad([[1.0]], len(kernel) // 2),
                    random_mask(side, rng),
                )
                sigma = rng.choice([0, 0, sigma, 3 * sigma])
            if real:
                members.append(blurred_capture(patch.clip(0, 1), kernel, rng))
            else:
                noisy = convolved(patch, kernel) + sigma * rng.standard_normal(patch.shape, "f")
                grey = np.average(noisy.mean(axis=-1), weights=masks[at, ..., 0])
                members.append(Degradation(patch, np.where(masks[at], noisy, grey), sigma))
            kernels.append(misjudged(kernel, rng) if real and rng.random() < 0.45 else kernel)
        example = self.stacked(members, rng, validating) | {"kernel": np.array(kernels, "f")}
        if validating or not (self.open_share or self.real):
            return example
        is_open = rng.random((count, 2)) < self.open_share
        margins = np.array([_reach(kernel) for kernel in kernels], np.int32) * is_open
        return example | {"margins": margins, "mask": masks, "fallibility": np.float32(~plain)}

    def counted(self, example: Example) -> Tensor:
        operator = self.operator(example)
        return operator.window if isinstance(operator, _Window) else super().counted(example)

    def _kernel(self, rng: Generator) -> Array:
        if self.kernel is not None:
            return self.kernel
        return np.rot90(_random_kernel(rng.integers(2000)), int(rng.integers(4)))


class _Window(MaskedBlur):
    """`OpenBlur` with the patch as its scene, and (batch, 2) margins. An axis with none wraps."""

    max_iterations = 3

    def __init__(self, example: Example) -> None:
        self.margins, self.side = example["margins"], example["clean"].shape[1]
        to_edge = np.minimum(np.arange(self.side), np.arange(self.side)[::-1]).astype("int32")
        inside = ops.cast(ops.greater_equal(to_edge, self.margins[..., None]), "float32")
        self.window = inside[:, 0, :, None, None] * inside[:, 1, None, :, None]
        self.fallibility = example["fallibility"][:, None, None, None]
        self.gaps = Masking(example["mask"])
        super().__init__(example["kernel"], self.window * example["mask"])

    def start(self, measurement: Tensor) -> Tensor:
        # Gaps are grey, as a user's operator leaves them, or filled in as inpainting does.
        measurement += self.fallibility * (self.gaps.start(measurement) - measurement)
        for axis in (1, 2):
            taps, margin = self.kernel.shape[axis], self.margins[:, axis - 1, None]
            positions = np.arange(-(taps // 2), self.side + (taps - 1) // 2, dtype="int32")
            continued = ops.minimum(ops.maximum(positions, margin), self.side - 1 - margin)
            sources = ops.where(margin > 0, continued, positions % self.side)
            sources = ops.expand_dims(sources, (3 - axis, 3))
            measurement = ops.take_along_axis(measurement, sources, axis)
        (top, left), side = (taps // 2 for taps in self.kernel.shape[1:]), self.side
        blurred = CircularBlur(self.kernel).adjoint(measurement)
        return blurred[:, top : top + side, left : left + side]


def _reach(kernel: Array) -> list[int]:
    """How far from its centre the kernel matters, down and across."""
    places = (np.flatnonzero(np.abs(kernel).sum(axis=axis) > 1e-5) for axis in (1, 0))
    return [np.abs(at - side // 2).max() for at, side in zip(places, kernel.shape, strict=True)]


@functools.cache
def _random_kernel(seed: int) -> Array:
    return random_kernel(np.random.default_rng(seed)).astype(np.float32)
