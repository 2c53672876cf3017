"""What an unrolled network is made of."""

from dataclasses import dataclass
from typing import Literal

FAINTEST_NOISE = 1 / 200
"""Φ is never inverted as if the noise were below this share of the contrast: 8-bit rounding."""


@dataclass(frozen=True)
class Architecture:
    """The configuration of an `UnrolledNetwork`. The defaults are the fast denoiser's."""

    prox: Literal["shrinkage", "residual", "dealiasing", "unet"] = "shrinkage"
    step: Literal["gradient", "least_squares", "annealed", "robust"] = "gradient"
    """An annealed step also tells a shrinkage block what it changed."""
    sharing: Literal["shared", "changing"] = "shared"
    iterations: int = 2
    width: int = 32
    blocks: int = 1
    colour: bool = True
    """Whether luma and chroma are restored together. Otherwise each is restored as grey."""
    noise_level: float = 1.0
    """Images are scaled so that their noise has this σ inside the network."""
    complex_valued: bool = False
    """Whether images have two channels that are restored together: real and imaginary."""
    real_noise: bool = False
    """Whether a shrinkage block has the parts that learn from simulated cameras and microscopes."""

    @property
    def kind(self) -> tuple[object, ...]:
        """What networks must have in common for one to start from the other."""
        step = "annealed" if self.step == "robust" else self.step
        return self.prox, step, self.complex_valued


PAPER_NETWORK = Architecture(prox="residual", iterations=4, width=128, blocks=2, colour=False)
