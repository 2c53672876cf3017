"""The noise as users are told of it. Its kind describes the model, and changes no treatment."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from tfunroll.layers.levels import BAND_SHARES, OPPONENT
from tfunroll.noise.profile import Profile, white_profile
from tfunroll.noise.survey import KNOTS
from tfunroll.types import Array


@dataclass(frozen=True, eq=False)
class Noise:
    kind: ClassVar[str]
    description: ClassVar[str]
    sigma: float
    """The RMS noise of a sample, in the plane's units."""
    profile: Profile | None = field(default=None, kw_only=True, repr=False)
    """The whole model, if there is more to it than `sigma`."""
    channels: range = field(default=range(1), kw_only=True)
    """Those of the picture that it was found in."""
    tolerance: float = field(default=0.0, kw_only=True)
    """The share by which an estimated `sigma` may be off."""
    doubt: str | None = field(default=None, kw_only=True)
    """Why no error estimate can rest on `sigma` alone, if that is so."""

    def profile_for(self, plane: Array) -> Profile:
        return self.profile or white_profile(self.sigma, plane.shape[-1])


@dataclass(frozen=True, eq=False)
class WhiteNoise(Noise):
    """Independent noise of one level."""

    kind = "white"
    description = "white noise"


@dataclass(frozen=True, eq=False)
class PoissonNoise(Noise):
    """Independent noise whose variance grows with the brightness x, about as gain·x + offset."""

    kind = "poisson"
    description = "Poisson–Gaussian noise"
    gain: float
    offset: float


@dataclass(frozen=True, eq=False)
class CorrelatedNoise(Noise):
    """Noise that nearby pixels or the channels share."""

    kind = "correlated"
    description = "correlated noise"
    covariance: Array
    """(channels, channels), divided by sigma²."""


def described(profile: Profile, channels: range) -> Noise:
    """The nearest kind to a profile of NumPy values."""
    sigma, powers = float(profile.sigma), np.asarray(profile.powers)
    shared = {"profile": profile, "channels": channels, "tolerance": float(profile.tolerance)}
    flatness = np.exp(np.mean(np.sum(BAND_SHARES * np.log(profile.spectrum), axis=(1, 2))))
    if flatness < 0.9 * powers.mean():
        axes = OPPONENT if len(powers) == 3 else np.eye(1)
        return CorrelatedNoise(sigma, axes * powers @ axes.T, **shared)  # type: ignore[arg-type]
    variances = sigma**2 * powers.astype(float) @ profile.curve / len(powers)
    # Short of the top, where saturation bends the curve.
    brightness, variances = (
        x[KNOTS < 0.8] for x in (profile.darkest + profile.span * KNOTS, variances)
    )
    if profile.verdicts.white < 0.5 and variances[-1] > 1.3 * variances[0]:
        weights = np.sqrt(np.gradient(brightness.astype(float)) + 1e-30) / variances
        gain, offset = np.polyfit(brightness, variances, 1, w=weights).tolist()
        return PoissonNoise(sigma, gain, offset, **shared)  # type: ignore[arg-type]
    return WhiteNoise(sigma, **shared)  # type: ignore[arg-type]
