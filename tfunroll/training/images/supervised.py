"""Learning from clean images, with simulated noise."""

from dataclasses import dataclass, field

import numpy as np
from keras import ops

from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.planes import to_255, to_grey
from tfunroll.simulate.noise import add_noise
from tfunroll.training.images.objective import Objective
from tfunroll.types import Array, Example, Tensor

TYPICAL_SIGMA = 25.0


@dataclass(frozen=True)
class Supervised(Objective):
    """The squared error, at one σ on the 0–255 scale or at every σ."""

    sigma: float | None = None
    colour: bool = True
    early_share: float | None = field(default=None, kw_only=True)
    grey_share = 0.6

    def prepare(self, plane: Array) -> list[Array]:
        scaled = to_255(plane)
        if self.colour or plane.shape[-1] == 1:
            return [scaled]
        return [to_grey(scaled).round().astype(np.uint8) if scaled is plane else to_grey(scaled)]

    def augment(self, patches: Array, rng: np.random.Generator) -> Array:
        if patches.shape[-1] == 1 or not self.colour or rng.random() < self.grey_share:
            return to_grey(patches)
        # A camera's chroma and luma noise differ, so whitening it rescales the chroma.
        saturation = np.exp(rng.normal(0, 0.5, (len(patches), 1, 1, 1)), dtype=np.float32)
        luma = patches.mean(axis=-1, keepdims=True)
        return luma + (patches - luma) * saturation if rng.random() < 0.4 else patches

    def example(
        self, patches: Array, rng: np.random.Generator, validating: bool = False
    ) -> Example:
        sigma = np.full(len(patches), self.sigma or TYPICAL_SIGMA, np.float32)
        if self.sigma is None and not validating:
            # Log-normal, with a long tail towards the faint noise of real photographs.
            spread = rng.standard_normal(len(patches), np.float32)
            sigma = np.clip(sigma * np.exp(np.minimum(0.55 * spread, 0.95 * spread)), 1, 100)
        return {"measurement": add_noise(patches, sigma, rng), "sigma": sigma, "clean": patches}

    def squared_error(self, network: UnrolledNetwork, example: Example, training: bool) -> Tensor:
        estimates = self.unroll(network, example, example["measurement"], training)
        *early, squares = (self.squares(estimate, example) for estimate in estimates)
        if self.early_share and early:
            squares += self.early_share * (sum(early) / len(early) - squares)
        counted = self.counted(example)
        error = ops.mean(counted * squares, axis=(1, 2, 3))
        return error / ops.maximum(ops.mean(counted, axis=(1, 2, 3)), 1e-3)

    def squares(self, estimate: Tensor, example: Example) -> Tensor:
        return ops.square(estimate - example["clean"])

    def counted(self, example: Example) -> Tensor:
        """1 for the pixels whose error counts, in a shape that broadcasts."""
        return ops.ones((1, 1, 1, 1))

    def loss(self, network: UnrolledNetwork, example: Example, training: bool) -> Tensor:
        error = self.squared_error(network, example, training)
        # The best squared error grows about as σ does, so this weighs a decibel alike at every σ.
        return error / (TYPICAL_SIGMA * example["sigma"])
