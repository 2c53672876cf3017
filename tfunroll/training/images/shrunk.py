"""Learning to upscale."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from tfunroll.io.enlarging import FACTORS
from tfunroll.operators import Downsampling, Operator
from tfunroll.simulate.degradations import Degradation, shrunk, shrunk_capture
from tfunroll.training.images.degraded import Degraded
from tfunroll.types import Array, Example

FACTOR_SHARES = 0.45, 0.25, 0.3


@dataclass(frozen=True)
class Shrunk(Degraded):
    """Downsampling by `factor` and `method`, or by ones drawn for each batch."""

    factor: int | None = None
    method: str | None = None
    side_multiple = math.lcm(*FACTORS)
    grey_share = 0.3

    def operator(self, example: Example) -> Operator:
        factor = example["clean"].shape[1] // example["measurement"].shape[1]
        return Downsampling(factor, example["box"][0])

    def example(self, patches: Array, rng: Generator, validating: bool = False) -> Example:
        factor = self.factor or (3 if validating else int(rng.choice(FACTORS, p=FACTOR_SHARES)))
        box = self.method == "box" if self.method or validating else bool(rng.random() < 0.15)
        sigmas, members = self.sigmas(len(patches), rng, validating) / 255, []
        if self.sigma is None:
            # Most pictures that are enlarged have no noise to speak of.
            sigmas *= 2 * (rng.random(len(sigmas)) < 1 / 6) * (not validating)
        for patch, sigma in zip(patches / 255, sigmas, strict=True):
            if self.real:
                members.append(shrunk_capture(patch.clip(0, 1), factor, box, rng))
            else:
                members.append(
                    Degradation(patch, rng.normal(shrunk(patch, factor, box), sigma), sigma)
                )
        return self.stacked(members, rng, validating) | {"box": np.full(len(patches), box)}
