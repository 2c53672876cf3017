"""From a solver's estimate to the coils' images, with the measured samples put back, and to one."""

from dataclasses import dataclass

import numpy as np

from tfunroll.io.mri import to_images, to_kspace
from tfunroll.restore.encoding import Encoding
from tfunroll.restore.mri_solvers import Solver
from tfunroll.restore.sensitivities import mixed
from tfunroll.types import Array

TOLERATED = 0.015
"""By default, noise up to this share of the image's peak stays, and fine texture with it."""
POWER=1


@dataclass(frozen=True)
class Removal:
    """What becomes of white noise in the measured samples."""

    sigma: float
    tolerated: float
    """As a share of the peak."""
    colouring: Array

    def kept(self, residual: float, peak: float, noise_gain: float) -> float:
        """The share to put back of a `residual` with this RMS: at least James and Stein's."""
        # An estimated σ is too high where signal reaches the edge, and the residual then is not.
        noise = min(self.sigma, 1.2 * residual) * noise_gain
        if noise <= self.tolerated * peak:
            return 1.0
        return max(1 - (self.sigma / residual) ** 2, (self.tolerated * peak / noise)**POWER)


def completed(
    solver: Solver, encoding: Encoding, samples: Array, removal: Removal
) -> tuple[Array, float]:
    """The coils' images, and the share of what the solver left unexplained that is in them."""
    sampling, images = encoding.sampling, solver(encoding, samples)
    coils = encoding.spread(images)
    residual = samples - sampling.forward(coils)
    power = np.average(np.mean(np.abs(residual) ** 2, axis=0), weights=sampling.weights)
    kept = removal.kept(float(np.sqrt(power)), float(np.linalg.norm(mixed(removal.colouring,coils),axis=0).max()), sampling.noise_gain)
    return coils + kept * sampling.gridded(residual), kept


@dataclass(frozen=True, eq=False)
class Combination:
    """From whitened coils to one image. Signal that the maps fail to describe is kept."""

    colouring: Array
    """Back to the scanner's coils, whose root sum of squares is the magnitude."""
    phasing: Array
    """For each coil and pixel, its weight in the sum that gives the phase."""
    gain: Array | float
    padding: Array

    def __call__(self, coils: Array) -> Array:
        if self.padding.any():
            coils = to_images(to_kspace(coils) * ~self.padding)
        magnitude = np.linalg.norm(mixed(self.colouring, coils), axis=0) * self.gain
        return np.complex64(magnitude * np.exp(1j * np.angle(np.sum(self.phasing * coils, axis=0))))
