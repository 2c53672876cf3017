"""Calibration data for a trajectory, by nonlinear inversion (NLINV; Uecker et al. 2008).

ESPIRiT needs a full centre on a grid, and a few spokes or spiral arms tile only a speck of it.
"""

import numpy as np
import scipy.fft

from tfunroll.errors import InputError
from tfunroll.io.mri import to_kspace
from tfunroll.restore.mri.encoding import least_squares
from tfunroll.restore.mri.samplings import Sampling
from tfunroll.types import Array

SIDES = 36, 36
NEWTON_STEPS = 8


def gridded_centre(sampling: Sampling, samples: Array) -> Array:
    """(coils, *SIDES): the centre of k-space, from an image and smooth maps that fit together."""
    small, inside = sampling.centre(SIDES)
    if not samples[:, inside].any():
        raise InputError("the trajectory misses the centre of k-space; give a calibration scan")
    gridded = small.gridded(samples[:, inside])
    scale = float(np.linalg.norm(gridded)) / 100
    gridded /= scale
    down, across = (np.fft.fftfreq(side, 1 / side) ** 2 for side in SIDES)
    sobolev = np.float32(np.maximum((1 + (down[:, None] + across) / 100) ** -16, 1e-8))

    def split(unknowns: Array) -> tuple[Array, Array]:
        return unknowns[:1], scipy.fft.ifft2(sobolev * unknowns[1:], norm="ortho")

    def step(unknowns: Array, weight: float) -> Array:
        image, maps = split(unknowns)

        def adjoint(coils: Array) -> Array:
            to_maps = sobolev * scipy.fft.fft2(image.conj() * coils, norm="ortho")
            return np.concatenate([np.sum(maps.conj() * coils, axis=0, keepdims=True), to_maps])

        def normal(change: Array) -> Array:
            of_image, of_maps = split(change)
            return adjoint(small.normal(of_image * maps + image * of_maps)) + weight * change

        target = adjoint(gridded - small.normal(image * maps)) - weight * unknowns
        return least_squares(normal, target, 8)

    unknowns = np.zeros((1 + len(samples), *SIDES), np.complex64)
    unknowns[0] = 1
    for index in range(NEWTON_STEPS):
        unknowns += step(unknowns, 0.4**index)
    coils = np.multiply(*split(unknowns))
    # Detail that such smooth maps cannot describe comes back wherever it was measured.
    coils += least_squares(lambda x: small.normal(x) + 0.01 * x, gridded - small.normal(coils), 8)
    return to_kspace(coils) * scale
