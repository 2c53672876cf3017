"""What an unrolled network is made of, and the named choices."""

from dataclasses import dataclass, replace
from typing import Any, Literal

FAINTEST_NOISE = 1 / 200
"""Φ is never inverted as if the noise were below this share of the contrast: 8-bit rounding."""


@dataclass(frozen=True)
class Architecture:
    """The configuration of an `UnrolledNetwork`. The defaults are the fast denoiser's."""

    prox: Literal["shrinkage", "residual", "dealiasing"] = "shrinkage"
    step: Literal["gradient", "least_squares", "annealed"] = "gradient"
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
        return self.prox, self.step, self.complex_valued


_PAPER = Architecture(prox="residual", iterations=4, width=128, blocks=2, colour=False)
_INVERSE = {
    "fast": Architecture(step="annealed", iterations=4),
    "paper": replace(_PAPER, step="least_squares"),
}
# MRI is told no σ, so this level gives its images unit contrast.
_MRI: dict[str, Any] = {"colour": False, "complex_valued": True, "noise_level": FAINTEST_NOISE}

ARCHITECTURES = {
    "denoise": {"fast": Architecture(), "paper": _PAPER},
    "deblur": _INVERSE,
    "upscale": _INVERSE | {"fast": Architecture(step="annealed", iterations=3)},
    "reconstruct": _INVERSE,
    "mri": {
        "fast": Architecture(prox="dealiasing", step="least_squares", iterations=8, **_MRI),
        "paper": replace(_PAPER, iterations=5, **_MRI),
    },
}
"""By task and preset. `reconstruct` is the task of a user's own operator."""
