"""What an unrolled network is made of, and the named choices."""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class Architecture:
    """The configuration of an `UnrolledNetwork`. The defaults are the fast denoiser's."""

    prox: Literal["shrinkage", "residual"] = "shrinkage"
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

    @property
    def kind(self) -> tuple[object, ...]:
        """What networks must have in common for one to start from the other."""
        return self.prox, self.step


_PAPER = Architecture(prox="residual", iterations=4, width=128, blocks=2, colour=False)
_INVERSE = {
    "fast": Architecture(step="annealed", iterations=4),
    "paper": replace(_PAPER, step="least_squares"),
}

ARCHITECTURES = {
    "denoise": {"fast": Architecture(), "paper": _PAPER},
    "deblur": _INVERSE,
    "upscale": _INVERSE | {"fast": Architecture(step="annealed", iterations=3)},
    "reconstruct": _INVERSE,
}
"""By task and preset. `reconstruct` is the task of a user's own operator."""
