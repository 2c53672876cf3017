"""The error of a near-optimal denoiser when σ is unknown, from the DOF identity.

The best possible denoiser has RSS = σ²(n − DOF) and a squared error of σ²·DOF. The first gives σ
and the second the error, which unlike SURE moves little when σ is slightly off.
"""

import math
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfunroll.models.folder import Network
from tfunroll.risk.noise import Denoiser, Noise
from tfunroll.risk.sensitivity import Sensitivity, finite_difference, sense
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
    sensitivity: Sensitivity
    intact: Array
    freedom: float
    """DOF per intact sample."""
    drift: float
    """The σ that the identity gives, over that of `noise`."""

    @property
    def features(self) -> Array:
        return features_of(self.freedom, self.drift, self.noise.tilt, self.intact.mean()).numpy()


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
    """A denoiser of unit white noise that has been calibrated against ground truth."""

    unit_denoiser: Denoiser
    calibration: Calibration


def calibration_of(network: Network) -> Calibration:
    assert network.card and network.card.calibration
    return Calibration(
        network.card.calibration["correction"], network.card.calibration["log_spread"]
    )


def read_identity(
    plane: Array, noise: Noise, unit_denoiser: Denoiser, denoised: Array | None = None
) -> Reading:
    """Iterate σ² = RSS/(n − DOF) from `noise`. `denoised` is the first result, if known."""
    intact = noise.intact(plane)
    reading = _read(plane, noise, unit_denoiser, intact, denoised)
    if abs(reading.drift - 1) > SETTLED:
        return _read(plane, noise.scaled(reading.drift), unit_denoiser, intact, None)
    return reading


def _read(
    plane: Array, noise: Noise, unit_denoiser: Denoiser, intact: Array, denoised: Array | None
) -> Reading:
    def denoise(values: Array) -> Array:
        return noise.remove(values, unit_denoiser)

    denoised = denoise(plane) if denoised is None else denoised
    sensitivity = sense(finite_difference(denoise, plane, denoised), plane, denoised, noise)
    counted = intact if intact.any() else sensitivity.probed
    freedom = float(np.clip(sensitivity.diagonal[counted].mean(), 0.003, 0.97))
    residual = noise.weigh(denoised - plane, denoised, -0.5)[counted]
    drift = math.sqrt(np.mean(np.square(residual)) / (1 - freedom))
    return Reading(noise, denoised, sensitivity, intact, freedom, drift)
