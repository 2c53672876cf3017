"""Learning to invert an operator, from clean images that it degrades."""

import functools
import math
from dataclasses import dataclass, field

import numpy as np
from keras import ops

from tfunroll.io.enlarging import FACTORS
from tfunroll.models.unrolled import UnrolledNetwork, contrast_of
from tfunroll.operators import CircularBlur, Downsampling, Operator
from tfunroll.simulate.kernels import random_kernel
from tfunroll.simulate.noise import Normal
from tfunroll.training.objective import Example
from tfunroll.training.supervised import Supervised
from tfunroll.types import Array, Tensor

FAINT_SIGMA = 2.5
EASY_ERROR = 20.0
"""Patches with a squared error below this add little to a picture's, and so count for less."""


@dataclass(frozen=True)
class Degraded(Supervised):
    """y = Φx + noise, for one `fixed` Φ. Subclasses draw theirs for each example."""

    logarithmic: bool = True
    """Whether to minimise the error's logarithm, so that mild and severe cases count alike."""
    fixed: Operator | None = None
    grey_share = 0.75

    def operator(self, example: Example) -> Operator:
        assert self.fixed
        return self.fixed

    def draw(self, batch: int, normal: Normal, validating: bool) -> Example:
        """`sigma` and what defines the operator, each with a batch axis."""
        spread = normal((batch,))
        sigma = ops.minimum(FAINT_SIGMA * ops.exp(ops.maximum(0.7 * spread, 0.9 * spread)), 50)
        return {"sigma": ops.full((batch,), FAINT_SIGMA) if validating else sigma}

    def example(self, patches: Tensor, normal: Normal, validating: bool = False) -> Example:
        batch, _, width, _ = patches.shape
        example = self.draw(batch, normal, validating)
        if self.sigma is not None:
            example["sigma"] = ops.full((batch,), self.sigma)
        operator = self.operator(example)
        exact = operator.forward(patches)
        sigma = ops.reshape(example["sigma"], (batch, *[1] * (len(exact.shape) - 1)))
        measurement = exact + sigma * normal(ops.shape(exact))
        # A patch has less contrast than a picture, and a batch of them about as much.
        collage = ops.reshape(operator.start(measurement), (1, -1, width, ops.shape(patches)[-1]))
        contrast = contrast_of(collage) * ops.exp((0 if validating else 0.2) * normal((batch,)))
        return example | {"measurement": measurement, "contrast": contrast, "clean": patches}

    def loss(self, network: UnrolledNetwork, example: Example, training: bool) -> Tensor:
        error = self.squared_error(network, example, training)
        return ops.log(error + EASY_ERROR) if self.logarithmic else error / 255


@dataclass(frozen=True)
class Blurred(Degraded):
    """Circular blur by `kernel`, or by Gaussians, disks, streaks and shakes drawn at random.

    Circular patches cost half as much as open ones, and what is learned carries over.
    """

    kernel: Array | None = field(default=None, compare=False)

    def operator(self, example: Example) -> Operator:
        return CircularBlur(example["kernel"])

    def draw(self, batch: int, normal: Normal, validating: bool) -> Example:
        kernels = _random_kernels() if self.kernel is None else self.kernel[None]
        chosen = ops.take(kernels, _index(len(kernels), normal((batch,))), axis=0)
        return super().draw(batch, normal, validating) | {"kernel": chosen}


@dataclass(frozen=True)
class Shrunk(Degraded):
    """Downsampling by `factor` and `method`, or by ones drawn for each batch."""

    factor: int | None = None
    method: str | None = None
    side_multiple = math.lcm(*FACTORS)

    def operator(self, example: Example) -> Operator:
        return Downsampling(self.factor or example["factor"][0], example["box"][0])

    def draw(self, batch: int, normal: Normal, validating: bool) -> Example:
        factor = min(FACTORS) + _index(len(FACTORS), normal(()))
        box = self.method == "box" if self.method or validating else _index(5, normal(())) == 0
        # Most pictures that are enlarged have no noise to speak of.
        noisy = ops.logical_and(_index(6, normal((batch,))) == 0, not validating)
        return {
            "sigma": ops.where(noisy, 2 * super().draw(batch, normal, validating)["sigma"], 0.0),
            "factor": ops.full((batch,), self.factor or (3 if validating else factor), "int32"),
            "box": ops.full((batch,), box, "bool"),
        }

    def example(self, patches: Tensor, normal: Normal, validating: bool = False) -> Example:
        """The measurement is padded to the patch's size, so that one graph serves every factor."""
        example = super().example(patches, normal, validating)
        spare = patches.shape[1] - ops.shape(example["measurement"])[1]
        padded = ops.pad(example["measurement"], [(0, 0), (0, spare), (0, spare), (0, 0)])
        return example | {"measurement": ops.reshape(padded, ops.shape(patches))}

    def measurement(self, example: Example) -> Tensor:
        side = example["clean"].shape[1] // (self.factor or example["factor"][0])
        return example["measurement"][:, :side, :side]


@functools.cache
def _random_kernels() -> Array:
    rng = np.random.default_rng(0)
    return np.array([random_kernel(rng) for _ in range(1000)], np.float32)


def _index(count: int, normal: Tensor) -> Tensor:
    """Standard normal numbers as evenly spread integers below `count`."""
    uniform = (1 + ops.erf(normal / math.sqrt(2))) / 2
    return ops.minimum(ops.cast(count * uniform, "int32"), count - 1)
