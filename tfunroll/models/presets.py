"""What an unrolled network is made of, and the named choices."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Architecture:
    """The configuration of an `UnrolledNetwork`. The defaults are the fast preset's."""

    prox: Literal["shrinkage", "residual"] = "shrinkage"
    step: Literal["gradient", "least_squares"] = "gradient"
    sharing: Literal["shared", "changing"] = "shared"
    iterations: int = 2
    width: int = 32
    blocks: int = 1
    colour: bool = True
    """Whether luma and chroma are restored together. Otherwise each is restored as grey."""
    noise_level: float = 1.0
    """Images are scaled so that their noise has this σ inside the network."""


ARCHITECTURES = {
    "fast": Architecture(),
    "paper": Architecture(prox="residual", iterations=4, width=128, blocks=2, colour=False),
}
