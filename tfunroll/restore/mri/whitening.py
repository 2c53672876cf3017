"""The coils' noise, and the combinations of coils in which it is white."""

import math
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from tfunroll.errors import InputError
from tfunroll.noise.description import CorrelatedNoise, Noise, WhiteNoise
from tfunroll.restore.mri.acquisition import Acquisition, numbers
from tfunroll.types import Array

FEWEST_SAMPLES = 200
UPPER_BOUND = "signal reaches the edge of k-space, so σ is an upper bound"
WEAKEST = 0.01
"""No combination of coils is trusted as if its noise had less than this share of the mean power."""


@dataclass(frozen=True, eq=False)
class Whitening:
    matrix: Array
    """(coils, coils). Afterwards each coil has the mean noise power of the scanner's."""
    inverse: Array


def coil_noise(
    scan: Acquisition, sigma: float | None, noise: npt.ArrayLike | None
) -> tuple[Noise, Whitening]:
    """As far as `sigma` and a scan of the `noise` do not tell it, from the outermost samples."""
    outwards, coils = np.argsort(scan.sampling.radii, kind="stable"), len(scan.samples)
    eighth = max(len(outwards) // 8, 1)
    inner, outer = (scan.samples[:, outwards[-n * eighth :][:eighth]] for n in (3, 1))
    level, doubt = _level(outer), None
    if noise is not None:
        outer = _checked_scan(noise, coils)
        # A scan at another bandwidth can have more noise than the data has room for.
        level = min(level, _level(outer))
    elif outer.size < FEWEST_SAMPLES or not math.isclose(
        _level(inner), level, rel_tol=0.05 + 2.5 / math.sqrt(outer.size)
    ):
        doubt = UPPER_BOUND
    if sigma is not None:
        level, doubt = sigma, None
    covariance = np.eye(coils) if noise is None and sigma is not None else _covariance(outer)
    powers, basis = np.linalg.eigh(covariance)
    roots = np.sqrt(np.maximum(powers, WEAKEST))
    # The symmetric root leaves each coil as like itself as can be.
    matrix, inverse = (basis * x @ basis.conj().T for x in (1 / roots, roots))
    whitening = Whitening(matrix.astype(np.complex64), inverse.astype(np.complex64))
    if doubt or np.std(powers) < 0.3:
        return WhiteNoise(level, doubt=doubt), whitening
    return CorrelatedNoise(level, covariance), whitening


def _checked_scan(noise: npt.ArrayLike, coils: int) -> Array:
    scan, fewest = np.atleast_2d(numbers(noise, "the noise scan")), max(coils, 16)
    if len(scan) != coils or scan.any(axis=0).sum() < fewest:
        raise InputError(
            f"the noise scan is {scan.shape}; it must be {coils} coils by at least {fewest} "
            "samples that are not zero"
        )
    return scan[:, scan.any(axis=0)]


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
