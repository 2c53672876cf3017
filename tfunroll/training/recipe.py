"""How a network is trained."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from tfunroll.errors import InputError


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
    """What clean images get: the "real" faults of instruments, or else white noise."""
    varied: bool | None = None
    """Whether patches are also shrunk and recoloured, so that a long run does not memorise them."""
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
    """The share of the loss that falls on stopping before the last iteration."""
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


PAPER = Recipe(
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
FULL = Recipe(learning_rate=3e-3, batch_size=16, patch_size=128, noise="real", varied=True)
"""For a GPU, or for many hours."""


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


class Progress(NamedTuple):
    steps: int
    seconds: float


class Diverged(InputError):
    """Training stopped, and the network has the last weights that were known to be good."""

    def __init__(self, step: int) -> None:
        super().__init__(f"the loss is not finite at step {step}; try a lower learning rate")
