"""Kinds of noise. Each maps a plane to one with white noise of unit variance, and back."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
import scipy.ndimage

from tfunroll.models.tiles import Tiling
from tfunroll.risk.clipping import REACH, undo_clipping
from tfunroll.types import Array

Denoiser = Callable[[Array], Array]
"""Maps a (height, width, channels) float32 plane to another."""


@dataclass(frozen=True)
class UnitDenoiser:
    """Removes white noise whose σ is 1."""

    run: Denoiser
    tiling: Tiling
    stops_early: bool = False


@dataclass(frozen=True, eq=False)
class Noise(ABC):
    kind: ClassVar[str]
    description: ClassVar[str]
    sigma: float
    """The RMS noise of a sample, in the plane's units."""
    low: float = field(default=-math.inf, kw_only=True)
    high: float = field(default=math.inf, kw_only=True)
    """The values at which the plane was clipped."""
    tilt: float = field(default=1.0, kw_only=True)
    """The flattest regions' power at middle frequencies over that at high ones; 1 if white."""
    tolerance: float = field(default=0.0, kw_only=True)
    """The share by which chance alone may have moved an estimated `sigma`."""
    doubt: str | None = field(default=None, kw_only=True)
    """Why no error estimate can rest on this description, if that is so."""

    @abstractmethod
    def whiten(self, plane: Array) -> Array: ...

    @abstractmethod
    def unwhiten(self, denoised: Array) -> Array: ...

    @abstractmethod
    def weigh(self, values: Array, estimate: Array, power: float) -> Array:
        """Σ^power · values, where Σ is the covariance of the noise on the image `estimate`."""

    def variance(self, estimate: Array) -> Array:
        """The diagonal of Σ, for values whose last axis is the channels."""
        return self.weigh(np.ones_like(estimate), estimate, 1)

    def scaled(self, factor: float) -> Self:
        """The same noise, `factor` times as strong."""
        return replace(self, sigma=self.sigma * factor)

    @property
    def clipped(self) -> bool:
        return math.isfinite(self.low) or math.isfinite(self.high)

    def remove(self, plane: Array, denoiser: UnitDenoiser) -> Array:
        """The denoised plane, in float32."""

        def denoise(piece: Array) -> list[Array]:
            return [self.unwhiten(denoiser.run(self.whiten(piece))) if self.sigma else piece]

        return denoiser.tiling.apply(denoise, plane)[0]

    def inside(self, plane: Array) -> Array:
        """Which samples were not clipped."""
        return (plane > self.low) & (plane < self.high)

    def intact_share(self, plane: Array, tiling: Tiling) -> float:
        return tiling.apply(lambda piece: [self.intact(piece)], plane, summed=1)[0] / plane.size

    def intact(self, plane: Array) -> Array:
        """Which samples have the full noise: those neither blank nor near a clipping bound."""
        intact = np.ones(plane.shape, bool)
        repeats = (plane[1:, 1:] == plane[1:, :-1]) & (plane[1:, 1:] == plane[:-1, 1:])
        if repeats.any():
            blank = scipy.ndimage.minimum_filter(repeats, (4, 4, 1))
            intact[1:, 1:] = ~scipy.ndimage.maximum_filter(blank, (7, 7, 1))
        if self.clipped:
            local = scipy.ndimage.uniform_filter(plane, (7, 7, 1))
            room = np.minimum(local - self.low, self.high - local)
            intact &= room > REACH * np.sqrt(self.variance(local))
        return intact


@dataclass(frozen=True, eq=False)
class WhiteNoise(Noise):
    """Independent Gaussian noise of one level."""

    kind = "white"
    description = "white noise"

    def whiten(self, plane: Array) -> Array:
        return plane / np.float32(self.sigma)

    def unwhiten(self, denoised: Array) -> Array:
        denoised = denoised * np.float32(self.sigma)
        if self.clipped:
            return np.asarray(undo_clipping(denoised, self.sigma, self.low, self.high))
        return denoised

    def weigh(self, values: Array, estimate: Array, power: float) -> Array:
        return values * np.float32(self.sigma ** (2 * power))


@dataclass(frozen=True, eq=False)
class PoissonNoise(Noise):
    """Photon and read-out noise, of variance gain·x + offset.

    It is whitened by the generalised Anscombe transform, and mapped back by the closed-form
    unbiased inverse of Mäkitalo and Foi.
    """

    kind = "poisson"
    description = "Poisson–Gaussian noise"
    gain: float
    offset: float

    def whiten(self, plane: Array) -> Array:
        return 2 * np.sqrt(np.maximum(self._counts(plane) + 3 / 8, 0))

    def unwhiten(self, denoised: Array) -> Array:
        root = math.sqrt(1.5)
        z = np.maximum(denoised, root)
        counts = z**2 / 4 - 1 / 8 + (root / 4 + (5 * root / (8 * z) - 11 / 8) / z) / z
        return counts * self.gain - self.offset / self.gain

    def weigh(self, values: Array, estimate: Array, power: float) -> Array:
        return values * self.gain ** (2 * power) * np.maximum(self._counts(estimate), 0.1) ** power

    def scaled(self, factor: float) -> Self:
        gain, offset = self.gain * factor**2, self.offset * factor**2
        return replace(super().scaled(factor), gain=gain, offset=offset)

    def _counts(self, plane: Array) -> Array:
        return (plane + self.offset / self.gain) / self.gain


@dataclass(frozen=True, eq=False)
class CorrelatedNoise(Noise):
    """Noise that differs between channels or is shared by them, and perhaps by nearby pixels.

    Noise that nearby pixels share is removed as white noise of the same power at the middle
    frequencies, where most of it lies.
    """

    kind = "correlated"
    description = "correlated noise"
    covariance: Array
    """(channels, channels): that of the white noise that stands in for it, divided by sigma²."""

    def whiten(self, plane: Array) -> Array:
        return self.weigh(plane, plane, -0.5)

    def unwhiten(self, denoised: Array) -> Array:
        return self.weigh(denoised, denoised, 0.5)

    def weigh(self, values: Array, estimate: Array, power: float) -> Array:
        variances, axes = np.linalg.eigh(self.covariance * self.sigma**2)
        variances = np.maximum(variances, 1e-6 * variances.max())
        return values @ (axes * variances**power @ axes.T).astype(np.float32)

    def variance(self, estimate: Array) -> Array:
        diagonal = np.maximum(np.diag(self.covariance), 1e-6) * self.sigma**2
        return np.broadcast_to(diagonal.astype(np.float32), estimate.shape)
