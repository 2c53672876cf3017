"""`tfunroll.reconstruct_mri`"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import numpy.typing as npt

from tfunroll.errors import InputError
from tfunroll.models.folder import Model, model_for
from tfunroll.planes import check_sigma
from tfunroll.restore.mri.acquisition import off_grid, on_grid
from tfunroll.restore.mri.calibration import estimated_coils, given_coils
from tfunroll.restore.mri.completion import TOLERATED, Completion
from tfunroll.restore.mri.encoding import Encoding
from tfunroll.restore.mri.error import image_error
from tfunroll.restore.mri.held_out import is_outdone
from tfunroll.restore.mri.sensitivities import mixed
from tfunroll.restore.mri.slices import as_channels, as_complex
from tfunroll.restore.mri.solvers import Solver, by_network, classical, with_centre
from tfunroll.restore.mri.whitening import coil_noise
from tfunroll.restore.result import Result
from tfunroll.risk.kspace import remarked, risk_of_denoised, risk_of_kept, with_image_error
from tfunroll.risk.report import Risk
from tfunroll.types import Array

NOTHING_MISSING = "nothing was missing, so the only error is that of the measured samples"
OUTDONE = "a classical reconstruction was used, as the model predicted held-out samples no better"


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
    scan = (
        on_grid(kspace, mask, shape)
        if trajectory is None
        else off_grid(kspace, trajectory, shape, density)
    )
    check_sigma(sigma)
    network = model_for("mri", model)
    if not scan.samples.any():
        blank = Risk(rss=0.0, reason="the slice is blank")
        return MriResult(
            np.zeros(scan.sampling.shape, np.complex64), sigma or 0.0, (), lambda: blank
        )

    found, whitening = coil_noise(scan, sigma, noise)
    # Single precision cannot square the values of every scanner.
    sampling, unit = scan.sampling, float(np.abs(scan.samples).max())
    samples, level = mixed(whitening.matrix, scan.samples / unit), found.sigma / unit
    if sensitivities is None:
        coils = estimated_coils(calibration, replace(scan, samples=samples), whitening, level)
    else:
        coils = given_coils(sensitivities, scan, whitening)
    coils = coils if phase_reference is None else coils.phased_by(phase_reference)
    encoding = Encoding(sampling, coils.maps)
    completion = Completion(encoding, coils, scan.padding, level, TOLERATED * (sigma is None))

    solvers: dict[str, Solver] = {
        "network": partial(with_centre, partial(by_network, network), coils.outline),
        "classical": partial(with_centre, partial(classical, level), coils.outline),
    }
    if scan.is_complete and not sigma:
        name, images, kept = "none", sampling.gridded(samples), 1.0
    else:
        outdone = fallback and is_outdone(
            solvers["network"], solvers["classical"], encoding, samples
        )
        name = "classical" if outdone else "network"
        images, kept = completion.coil_images(solvers[name], samples)
    image = unit * completion.combined(images)

    def predict(values: Array) -> Array:
        again = completion.coil_images(solvers[name], as_complex(values) / unit)[0]
        return unit * as_channels(sampling.forward(again))

    def assess() -> Risk:
        if kept == 1 and trajectory is None:
            risk = risk_of_kept(found, samples.size)
        else:
            risk = risk_of_denoised(unit * as_channels(samples), predict, found)
        if scan.is_complete:
            return remarked(risk, NOTHING_MISSING)
        error = image_error(completion, solvers[name], samples, kept)
        risk = with_image_error(risk, error, image, unit)
        return remarked(risk, OUTDONE) if name == "classical" else risk

    return MriResult(image, found.sigma, (found,), assess, name)
