"""The error of a near-optimal denoiser when σ is unknown, from the DOF identity.

The best possible denoiser has RSS = σ²(n − DOF) and a squared error of σ²·DOF. The first gives σ
and the second the error, which unlike SURE moves little when σ is slightly off.
"""

import math
from dataclasses import dataclass

import numpy as np

from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.risk.noise import Denoiser, Noise
from tfunroll.risk.sensitivity import Sensitivity, finite_difference, sense
from tfunroll.types import Array

REFERENCE_MODEL = "denoise"
SETTLED = 0.03
"""σ is iterated a second time only if the first moves it by more than this share."""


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
        """What predicts the identity's shortfall: texture that passes for noise, and clipping."""
        unexplained = (self.drift**2 - 1) / self.freedom
        texture = math.log(self.freedom), math.asinh(unexplained), math.log(self.noise.tilt)
        return np.array([1, *texture, math.sqrt(1 - self.intact.mean())])


@dataclass(frozen=True)
class Calibration:
    """log(true error / σ²·DOF) as a linear function of a reading's features, and its spread."""

    correction: list[float]
    log_spread: list[float]

    def factor(self, reading: Reading) -> float:
        return math.exp(reading.features @ self.correction)

    def spread(self, reading: Reading) -> float:
        return math.exp(reading.features @ self.log_spread)


@dataclass(frozen=True)
class Reference:
    """A denoiser of unit white noise that has been calibrated against ground truth."""

    unit_denoiser: Denoiser
    calibration: Calibration


def calibration_of(network: UnrolledNetwork) -> Calibration:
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
