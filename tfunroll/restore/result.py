"""What restoring returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from tfunroll.noise.description import Noise
from tfunroll.risk.report import Risk
from tfunroll.types import Array


@dataclass(frozen=True, eq=False)
class Result:
    image: Array = field(repr=False)
    """The restored image, in the input's layout, type and units."""
    sigma: float
    """The noise level as given or as estimated, in the input's units; the RMS over all planes."""
    noise: tuple[Noise, ...]
    """The noise that was removed from each plane."""
    _assess: Callable[[], Risk] = field(repr=False)
    kernel: Array | None = field(default=None, repr=False, kw_only=True)
    """The blur that was undone. A stack whose blur was estimated has one for each page."""

    @cached_property
    def risk(self) -> Risk:
        """The error of `image`, estimated without ground truth on first use."""
        return self._assess()


def overall_sigma(given: float | None, noises: tuple[Noise, ...]) -> float:
    if given is not None:
        return given
    return math.sqrt(sum(noise.sigma**2 for noise in noises) / max(len(noises), 1))
