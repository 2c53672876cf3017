"""The coils' noise, and the combinations of coils in which it is white."""

import math
from dataclasses import dataclass

import numpy as np

from tfunroll.noise.description import CorrelatedNoise, Noise, WhiteNoise
from tfunroll.types import Array

FEWEST_SAMPLES = 200
UPPER_BOUND = "signal reaches the edge of k-space, so σ is an upper bound"
WEAKEST = 0.01
"""No combination of coils is trusted as if its noise had less than this share of the mean power."""


@dataclass(frozen=True, eq=False)
class Whitening:
    matrix: Array
    """(coils, coils). It keeps the noise's total power."""
    inverse: Array


def coil_noise(samples: Array, radii: Array, sigma: float | None, scan: Array | None) -> Noise:
    """As far as `sigma` and a noise `scan` do not tell it, from the outermost samples."""
    outwards = np.argsort(radii, kind="stable")
    eighth = max(len(outwards) // 8, 1)
    inner, outer = samples[:, outwards[-3 * eighth :][:eighth]], samples[:, outwards[-eighth:]]
    level, doubt = _level(outer), None
    if scan is not None:
        # A scan at another bandwidth can have more noise than the data has room for.
        level = min(level, _level(scan))
    elif outer.size < FEWEST_SAMPLES or abs(_level(inner) - level) > level * (
        0.05 + 2.5 / math.sqrt(outer.size)
    ):
        doubt = UPPER_BOUND
    if sigma is not None:
        level, doubt = sigma, None
    if len(samples) == 1 or (scan is None and sigma is not None):
        return WhiteNoise(level, doubt=doubt)
    return CorrelatedNoise(level, _covariance(outer if scan is None else scan), doubt=doubt)


def whitening_of(noise: Noise, coils: int) -> Whitening:
    covariance = noise.covariance if isinstance(noise, CorrelatedNoise) else np.eye(coils)
    powers, basis = np.linalg.eigh(covariance)
    roots = np.sqrt(np.maximum(powers, WEAKEST))
    # The symmetric root leaves each coil as like itself as can be.
    return Whitening(*(np.complex64(basis * x @ basis.conj().T) for x in (1 / roots, roots)))


def _level(samples: Array) -> float:
    """√E|noise|². Its power is exponentially distributed; the median passes over spikes."""
    power = np.abs(samples).astype(float) ** 2
    return math.sqrt(np.median(power, axis=1).mean() / math.log(2))


def _covariance(samples: Array) -> Array:
    """With a mean diagonal of 1, and shrunk towards white as far as few samples leave it unsure."""
    values = samples.astype(complex)
    power = np.sum(np.abs(values) ** 2, axis=0)
    values = values[:, power <= 20 * np.median(power)]
    coils, count = values.shape
    covariance = values @ values.conj().T
    covariance *= coils / (np.trace(covariance).real or 1)
    doubt = coils / (coils + count)
    return (1 - doubt) * covariance + doubt * np.eye(coils)
