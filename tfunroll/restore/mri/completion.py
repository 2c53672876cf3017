"""From a solver's estimate to the coils' images, with the measured samples put back, and to one."""

from dataclasses import dataclass

import numpy as np

from tfunroll.io.mri import to_images, to_kspace
from tfunroll.restore.mri.calibration import CoilModel
from tfunroll.restore.mri.encoding import Encoding
from tfunroll.restore.mri.sensitivities import mixed
from tfunroll.restore.mri.solvers import Solver
from tfunroll.types import Array

TOLERATED = 0.015
"""By default, noise up to this share of the image's peak stays, and fine texture with it."""


@dataclass(frozen=True, eq=False)
class Completion:
    """Samples and coil images are whitened, and have noise of `sigma`."""

    encoding: Encoding
    coils: CoilModel
    padding: Array
    sigma: float
    tolerated: float

    def coil_images(self, solver: Solver, samples: Array) -> tuple[Array, float]:
        """With the share of what the solver left unexplained that was put back into them."""
        sampling = self.encoding.sampling
        images = self.encoding.spread(solver(self.encoding, samples))
        residual = samples - sampling.forward(images)
        power = float(np.average(np.mean(np.abs(residual) ** 2, axis=0), weights=sampling.weights))
        # An estimated σ is too high where signal reaches the edge, but the residual then is small.
        noise = min(self.sigma, 1.2 * power**0.5) * sampling.noise_gain
        allowed = self.tolerated * float(self._magnitude(images).max())
        james_stein = 1 - self.sigma**2 / power if power else 1.0
        kept = 1.0 if noise <= allowed else max(james_stein, (allowed / noise) ** 2)
        return images + kept * sampling.gridded(residual), kept

    def combined(self, images: Array) -> Array:
        """A root sum of squares, which keeps the signal that the maps fail to describe."""
        if self.padding.any():
            images = to_images(to_kspace(images) * ~self.padding)
        phase = np.exp(1j * np.angle(np.sum(self.coils.phasing * images, axis=0)))
        return (self._magnitude(images) * self.coils.gain * phase).astype(np.complex64)

    def _magnitude(self, images: Array) -> Array:
        return np.linalg.norm(mixed(self.coils.colouring, images), axis=0)
