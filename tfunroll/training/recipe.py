"""How a network is trained, and the named choices."""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class Recipe:
    """The defaults are the fast denoiser's."""

    optimizer: Literal["muon", "adam"] = "muon"
    learning_rate: float = 4e-3
    schedule: Literal["linear", "drop", "constant"] = "linear"
    batch_size: int = 4
    patch_size: int = 48
    samples: int | None = None
    """Train on this many fixed patches, without augmentation. None draws fresh ones."""
    epochs: int | None = None
    """Passes over a full set of `samples`, when no other length is given."""
    sigma: float | None = None
    """The noise level. None means every level for clean data, and an estimate for noisy data."""
    noise: str | None = None
    """What a denoiser's clean images get: "real" noise, or else white noise."""
    kernel: str | None = None
    factor: int | None = None
    downsampling: str | None = None
    """The one blur or downsampling to learn. None means every kind."""
    open_share: float | None = None
    """How often a blurred patch has open borders. None means never."""
    mask: str | None = None
    coils: int | None = None
    """The one sampling of k-space to learn. None means every kind."""
    early_share: float | None = None
    """The share of a denoiser's loss that falls on the iterations before the last."""
    keep_best: bool = True
    """Finish with the weights that validated best, in place of the last ones."""

    def rate(self, step: int, progress: float) -> float:
        """The learning rate at a step, when a fraction `progress` of the run is over."""
        if self.schedule == "constant":
            return self.learning_rate
        if self.schedule == "drop":
            return self.learning_rate / (10 if progress >= 0.8 else 1)
        warm_up = (step + 1) / 50
        # Long runs want a lower rate, and a time budget does not tell how many steps there will be.
        cool_down = (2000 / (step + 1)) ** 0.5
        return self.learning_rate * min(1, warm_up, cool_down) * (1 - progress)


_PAPER = Recipe(
    optimizer="adam",
    learning_rate=1e-3,
    schedule="drop",
    batch_size=256,
    patch_size=40,
    samples=230_400,
    epochs=50,
    sigma=25.0,
    keep_best=False,
)
_PAPER_INVERSE = replace(_PAPER, patch_size=50, sigma=2.0)

RECIPES = {
    "denoise": {"fast": Recipe(), "paper": _PAPER},
    "deblur": {"fast": Recipe(), "paper": replace(_PAPER_INVERSE, kernel="gaussian:1.6")},
    "upscale": {
        "fast": Recipe(),
        "paper": replace(_PAPER_INVERSE, factor=2, downsampling="box", sigma=0.0),
    },
    "reconstruct": {"fast": Recipe(), "paper": _PAPER_INVERSE},
    "mri": {
        "fast": Recipe(batch_size=2, patch_size=96),
        "paper": replace(
            _PAPER,
            learning_rate=3e-4,
            batch_size=4,
            patch_size=320,
            samples=5120,
            sigma=0.0,
            mask="variable-density:20",
            coils=1,
        ),
    },
}
"""By task and preset."""


@dataclass(frozen=True)
class Budget:
    """The length of a run, in steps or else in minutes."""

    steps: int | None = None
    minutes: float | None = None

    def progress(self, step: int, seconds: float) -> float:
        if self.steps is not None:
            return step / self.steps
        assert self.minutes is not None
        return seconds / (60 * self.minutes)
