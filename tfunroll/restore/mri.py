"""`tfunroll.reconstruct_mri`"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import numpy.typing as npt

from tfunroll.errors import InputError
from tfunroll.io.planes import check_sigma
from tfunroll.models.folder import Model, model_for
from tfunroll.noise.description import WhiteNoise
from tfunroll.restore.acquisition import Acquisition, numbers, off_grid, on_grid
from tfunroll.restore.completion import TOLERATED, Combination, Removal, completed
from tfunroll.restore.encoding import Encoding
from tfunroll.restore.mri_solvers import Solver, by_network, classical, with_centre
from tfunroll.restore.nlinv import gridded_centre
from tfunroll.restore.result import Result
from tfunroll.restore.samplings import Cartesian
from tfunroll.restore.sensitivities import (
    CALIBRATION,
    GRID,
    blurred_images,
    espirit,
    mixed,
    virtual_coils,
)
from tfunroll.restore.slices import as_coils, resized
from tfunroll.restore.whitening import Whitening, coil_noise, whitening_of
from tfunroll.risk.report import Risk
from tfunroll.types import Array


@dataclass(frozen=True, eq=False)
class MriResult(Result):
    solver: str = "none"
    """What filled k-space in: the "network", the "classical" solver, or "none"."""


def reconstruct_mri(
    kspace: npt.ArrayLike,
    mask: npt.ArrayLike | None = None,
    model: Model = None,
    *,
    sensitivities: npt.ArrayLike | None = None,
    calibration: npt.ArrayLike | None = None,
    sigma: float | None = None,
    noise: npt.ArrayLike | None = None,
    trajectory: npt.ArrayLike | None = None,
    shape: tuple[int, int] | None = None,
    density: npt.ArrayLike | None = None,
    phase_reference: npt.ArrayLike | None = None,
    fallback: bool = True,
) -> MriResult:
    """The complex image of one slice of k-space, in any units.

    Cartesian k-space is (H, W) or (coils, H, W), centred and orthonormal. `mask` is (H, W), or (W,)
    for whole columns; by default it is where the k-space is not zero. Otherwise k-space is
    (coils, ...) along a `trajectory` of (..., 2) in cycles a pixel, and the image has `shape`.

    The coils' `sensitivities` are estimated, from a `calibration` scan if there is one. So is their
    noise, unless `sigma` gives its √E|noise|² or `noise` is a scan of it, (coils, samples). The
    phase is that of Σ conj(`phase_reference`)·coil. With `fallback`, a classical solver takes over
    if it predicts held-out samples better than the model does.

    >>> full = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(np.eye(5)), norm="ortho"))
    >>> np.allclose(reconstruct_mri(full, np.ones((5, 5))).image, np.eye(5), atol=1e-6)
    True
    """
    if trajectory is None and density is not None:
        raise InputError("density weights need a trajectory")
    if trajectory is not None and mask is not None:
        raise InputError("a mask is for Cartesian k-space; leave samples out of the trajectory")
    scan = on_grid(kspace, mask, shape) if trajectory is None else off_grid(kspace, trajectory, shape, density)
    check_sigma(sigma)
    network = model_for("mri", model)
    if not scan.samples.any():
        blank = Risk(rss=0.0, reason="the slice is blank")
        return MriResult(np.zeros(scan.sampling.shape, np.complex64), sigma or 0.0, (), lambda: blank)
    sampling, count = scan.sampling, len(scan.samples)
    noise_scan = None if noise is None else _noise_scan(noise, count)
    found = coil_noise(scan.samples, sampling.radii, sigma, noise_scan)
    whitening = whitening_of(found, count)
    # Single precision cannot square the values of every scanner.
    unit = float(np.abs(scan.samples).max())
    samples, level = mixed(whitening.matrix, scan.samples / unit), found.sigma / unit
    reference = None if phase_reference is None else _reference(phase_reference, count)
    centre = None if calibration is None else mixed(whitening.matrix, _calibration(calibration, count))
    if sensitivities is not None:
        maps, phasing, gain = _given_maps(sensitivities, scan, whitening)
    elif count > 1:
        maps, default = _estimated_maps(replace(scan, samples=samples), centre, level, whitening)
        reference, gain = default if reference is None else reference, 1.0
    else:
        maps, phasing, gain = None, np.ones((1, 1, 1)), 1.0
    if reference is not None:
        phasing = (reference.conj() @ whitening.inverse)[:, None, None]
        if maps is not None:
            # Through the maps, which leave out the noise of the coils that see little.
            phasing = np.sum(np.sum(phasing * maps, axis=1, keepdims=True) * maps.conj(), axis=0)
    encoding = Encoding(sampling, maps)
    combine = Combination(whitening.inverse, phasing, gain, scan.padding)
    solvers: dict[str, Solver] = {
        "network": partial(by_network, network),
        "classical": partial(classical, level * sampling.noise_gain),
    }
    if centre is not None and maps is not None:
        outline = np.linalg.norm(blurred_images(centre, GRID), axis=0)
        solvers = {name: partial(with_centre, x, outline) for name, x in solvers.items()}
    removal = Removal(level, TOLERATED if sigma is None else 0.0, whitening.inverse)
    if scan.is_complete and not sigma:
        name, coils, kept = "none", sampling.gridded(samples), 1.0
    else:
        name = "network"
        coils, kept = completed(solvers[name], encoding, samples, removal)
    return MriResult(unit * combine(coils), found.sigma, (found,), lambda: Risk(reason="none"), name)


def _given_maps(
    given: npt.ArrayLike, scan: Acquisition, whitening: Whitening
) -> tuple[Array, Array, Array]:
    """As an `Encoding` takes them, and the `phasing` and `gain` of their `Combination`."""
    maps, expected = as_coils(given, "the array of sensitivities"), (len(scan.samples), *scan.sampling.shape)
    if maps.shape != expected:
        raise InputError(f"the sensitivities are {maps.shape}, but the coils' images are {expected}")
    if not maps.any():
        raise InputError("the sensitivities are all zero")
    unit = np.abs(maps).max()
    coverage = np.linalg.norm(maps / unit, axis=0)
    whitened = mixed(whitening.matrix, maps / unit)
    whitened /= np.linalg.norm(whitened, axis=0).max()
    return whitened[None], whitened.conj(), np.divide(1 / unit, coverage, where=coverage > 0, out=0 * coverage)


def _estimated_maps(
    scan: Acquisition, centre: Array | None, sigma: float, whitening: Whitening
) -> tuple[Array, Array]:
    """Sets of maps of the whitened coils, and the scanner's combination with the most signal."""
    sampling = scan.sampling
    if centre is not None:
        # Its noise is not that of the scan, whose units it need not even have.
        sigma = 0.0
    elif isinstance(sampling, Cartesian):
        centre = resized(sampling.placed(scan.samples), CALIBRATION)
    else:
        centre, sigma = resized(gridded_centre(sampling, scan.samples), CALIBRATION), 0.0
    known = centre.any(axis=0) | resized(scan.padding, CALIBRATION)
    maps = espirit(centre, known, sampling.shape, sigma)
    return maps, virtual_coils(mixed(whitening.inverse, centre))[:, 0]


def _calibration(given: npt.ArrayLike, count: int) -> Array:
    centre = resized(as_coils(given, "the calibration scan"), CALIBRATION)
    if len(centre) != count:
        raise InputError(f"the calibration scan has {len(centre)} coils, and the k-space {count}")
    if not centre.any():
        raise InputError("the calibration scan's centre is all zero")
    return centre / np.abs(centre).max()


def _noise_scan(given: npt.ArrayLike, count: int) -> Array:
    scan = np.atleast_2d(numbers(given, "the noise scan"))
    if len(scan) != count or scan[0].size < max(count, 16):
        raise InputError(
            f"the noise scan is {scan.shape}, not {count} coils by {max(count, 16)} samples or more"
        )
    scan = scan.reshape(count, -1)
    if not scan.any():
        raise InputError("the noise scan is all zero")
    return scan[:, scan.any(axis=0)]


def _reference(given: npt.ArrayLike, count: int) -> Array:
    weights = numbers(given, "the phase reference")
    if weights.shape != (count,) or not weights.any():
        raise InputError(f"the phase reference must be {count} weights that are not all zero")
    return np.complex64(weights / np.abs(weights).max())
