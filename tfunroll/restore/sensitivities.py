"""Coil sensitivities from the centre of k-space, by SigPy's ESPIRiT (Uecker et al. 2014)."""

import numpy as np
import scipy.ndimage

from tfunroll.errors import InputError
from tfunroll.io.mri.extra import library
from tfunroll.restore.slices import resized
from tfunroll.types import Array

CALIBRATION_SIDES = range(24, 5, -1)
GRID = 48, 48
"""Sensitivities are smooth, so they are found on a coarse grid and interpolated."""


def estimate_sensitivities(kspace: Array, mask: Array) -> Array:
    """(coils, rows, columns), with a sum of squares of 1.

    Their phase is relative to the combination of coils that holds the most signal, so the image
    gets the phase that this virtual coil sees.
    """
    espirit = library("sigpy.mri.app", "estimating coil sensitivities").EspiritCalib
    side = next((side for side in CALIBRATION_SIDES if resized(mask, (side, side)).all()), None)
    if side is None:
        raise InputError(
            "the k-space has no fully sampled 6x6 centre to estimate coil sensitivities from; "
            "give them, or check that it is centred"
        )
    centre = resized(kspace, (side, side))
    centre /= np.abs(centre).max()
    virtual = np.linalg.svd(centre.reshape(len(centre), -1), full_matrices=False)[0]
    leading = virtual[np.abs(virtual[:, 0]).argmax(), 0]
    virtual *= np.abs(leading) / leading
    # SigPy takes the first coil as the reference for phase.
    mixed = resized(np.tensordot(virtual.conj().T, centre, 1), GRID)
    with np.errstate(invalid="ignore"):
        maps = espirit(
            mixed, side, kernel_width=min(6, side // 2), crop=0, max_iter=200, show_pbar=False
        ).run()
    return regridded(np.tensordot(virtual, np.nan_to_num(maps), 1), kspace.shape[1:])


def regridded(maps: Array, sides: tuple[int, ...]) -> Array:
    """Normalised sensitivities on another grid over the same field of view."""

    def interpolation(old: int, new: int) -> Array:
        positions = (np.arange(new) - new // 2) * old / new + old // 2
        basis = np.eye(old, dtype=np.float32)
        return np.array(
            [scipy.ndimage.map_coordinates(x, [positions], mode="grid-wrap") for x in basis]
        )

    down, across = map(interpolation, maps.shape[1:], sides)
    finer = down.T @ maps.astype(np.complex64) @ across
    return finer / np.maximum(np.linalg.norm(finer, axis=0), 1e-12)
