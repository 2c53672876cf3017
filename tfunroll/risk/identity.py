"""The error of a near-optimal denoiser when σ is unknown, from the DOF identity.

The best possible denoiser has RSS = σ²(n − DOF) and a squared error of σ²·DOF. The first gives σ
and the second the error, which unlike SURE moves little when σ is slightly off.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import tensorflow as tf

from tfunroll.models.folder import Network
from tfunroll.risk.noise import Noise, UnitDenoiser
from tfunroll.risk.sensitivity import finite_difference, sense
from tfunroll.types import Array, Tensor

REFERENCE_MODEL = "denoise"
SETTLED = 0.03
"""σ is iterated a second time only if the first moves it by more than this share."""
DRIFTS = 0.6, 1.15
"""Noise is not what it was taken for if its σ ends beyond these multiples of the first estimate."""


@dataclass(frozen=True)
class Reading:
    """What the identity says about one plane, before calibration."""

    noise: Noise
    denoised: Array
    local_variance: Array
    dof: float
    passed: float
    """The energy of the noise that gets through."""
    intact: float
    """The share of the samples that have the full noise."""
    intact_variance: float
    """The sum of their posterior variances."""
    freedom: float
    """DOF per intact sample."""
    drift: float
    """The σ that the identity gives, over that of `noise`."""

    @property
    def features(self) -> Array:
        return features_of(self.freedom, self.drift, self.noise.tilt, self.intact).numpy()


def features_of(freedom: Tensor, drift: Tensor, tilt: Tensor, intact: Tensor) -> Tensor:
    """What predicts the identity's shortfall: texture that passes for noise, and clipping."""
    freedom, drift, tilt, intact = (tf.cast(x, tf.float32) for x in (freedom, drift, tilt, intact))
    texture = tf.math.log(freedom), tf.asinh((drift**2 - 1) / freedom), tf.math.log(tilt)
    return tf.stack([1.0, *texture, tf.sqrt(1 - intact)])


@dataclass(frozen=True)
class Calibration:
    """log(true error / σ²·DOF) as a linear function of a reading's features, and its spread."""

    correction: list[float]
    log_spread: list[float]

    def factor(self, features: Tensor) -> Tensor:
        return tf.exp(tf.tensordot(features, self.correction, 1))

    def spread(self, features: Tensor) -> Tensor:
        return tf.exp(tf.tensordot(features, self.log_spread, 1))


@dataclass(frozen=True)
class Reference:
    """A denoiser that has been calibrated against ground truth."""

    denoiser: UnitDenoiser
    calibration: Calibration


def calibration_of(network: Network) -> Calibration:
    assert network.card and network.card.calibration
    return Calibration(
        network.card.calibration["correction"], network.card.calibration["log_spread"]
    )


def read_identity(
    plane: Array, noise: Noise, denoiser: UnitDenoiser, denoised: Array | None = None
) -> Reading:
    """Iterate σ² = RSS/(n − DOF) from `noise`. `denoised` is the first result, if known."""
    reading = _read(plane, noise, 1, denoiser, denoised)
    if abs((drift := reading.drift) - 1) <= SETTLED:
        return reading
    del reading  # Its maps are as large as the picture.
    return _read(plane, noise, drift, denoiser, None)


def _read(
    plane: Array, found: Noise, factor: float, denoiser: UnitDenoiser, denoised: Array | None
) -> Reading:
    noise = found.scaled(factor)
    derivative = finite_difference(partial(noise.remove, denoiser=denoiser))

    def terms(noisy: Array, result: Array) -> list[Array]:
        seen, intact = sense(derivative, noisy, result, noise), found.intact(noisy)
        # Samples that are not intact count only if there are no others.
        weights = intact + np.float32(1e-12) * seen.probed
        residual = np.square(noise.weigh(result - noisy, result, -0.5))
        sums = seen.diagonal, seen.passed, intact, intact * seen.covariance
        return [seen.local_variance, *sums, weights, weights * seen.diagonal, weights * residual]

    denoised = noise.remove(plane, denoiser) if denoised is None else denoised
    local, dof, passed, intact, variance, *counted = denoiser.tiling.apply(
        terms, plane, denoised, summed=7
    )
    weight, counted_dof, counted_rss = counted
    freedom = float(np.clip(counted_dof / weight, 0.003, 0.97))
    drift = math.sqrt(counted_rss / weight / (1 - freedom))
    share = intact / plane.size
    return Reading(noise, denoised, local, dof, passed, share, variance, freedom, drift)
