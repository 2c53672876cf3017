"""The error of a denoiser that a user brings."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import tensorflow as tf

from tfunroll.errors import InputError
from tfunroll.models.folder import cached_model
from tfunroll.models.tiles import Tiling
from tfunroll.noise.estimation import estimate_noise
from tfunroll.noise.profile import white_profile
from tfunroll.noise.removal import local_denoiser
from tfunroll.planes import as_stack, check_pixels, check_sigma
from tfunroll.risk.identity import REFERENCE_MODEL, Reference, calibration_of
from tfunroll.risk.plane import SURE, Subject, assess, squared_distance, subject_of
from tfunroll.risk.probes import pull_back
from tfunroll.risk.report import Estimate, Risk, peak_of, summarise, with_rounding
from tfunroll.risk.sensitivity import STEP, finite_difference, smooth
from tfunroll.runtime import check_not_forked
from tfunroll.types import Array, Tensor


def estimate(
    denoiser: Callable[[Tensor], Tensor],
    noisy: Array,
    sigma: float | None = None,
    *,
    black_box: bool = False,
    step: float = STEP,
    peak: float | None = None,
) -> Risk:
    """The risk of `denoiser(noisy)`, for a grey (H, W) or RGB (H, W, 3) image.

    The denoiser gets and returns float32 in the image's shape and units. It is differentiated
    through `tf.GradientTape`, or with `black_box` by a finite difference of `step` times σ, and
    then gets NumPy arrays. It must be deterministic, and not fitted to this image.

    >>> from scipy.ndimage import gaussian_filter
    >>> noisy = np.random.default_rng(0).normal(0.5, 0.1, (256, 256))
    >>> estimate(lambda y: gaussian_filter(y, 0.5), noisy, sigma=0.1, black_box=True).method
    'SURE'
    """
    check_not_forked()
    noisy = np.asarray(noisy)
    check_pixels(noisy)
    check_sigma(sigma)
    plane = as_stack(noisy)[0].astype(np.float32)
    if plane.shape[-1] not in (1, 3):
        raise InputError(f"expected a grey or RGB image, not shape {noisy.shape}")

    def denoise(values: Array) -> Array:
        result = np.asarray(denoiser(as_input(np.reshape(values, noisy.shape).copy())), np.float32)
        if result.shape != noisy.shape or not np.isfinite(result).all():
            raise InputError(f"the denoiser must return finite values of shape {noisy.shape}")
        return result.reshape(plane.shape)

    def through_tape(plane: Array, _: Array, direction: Array) -> Array:
        probes = [np.reshape(direction, noisy.shape)]
        _, (response,) = pull_back(denoiser, np.reshape(plane, noisy.shape), probes)
        return np.reshape(response, plane.shape)

    as_input = np.asarray if black_box else tf.constant
    denoised, found = denoise(plane), estimate_noise(plane)
    derivative = finite_difference(denoise, step) if black_box else through_tape
    subject = Subject(plane, denoised, lambda _: derivative, Tiling())
    outcome = assess(subject, found, with_rounding(sigma, noisy), _reference)
    if isinstance(outcome, Estimate) and outcome.method == SURE:
        outcome = replace(outcome, squared_error=_local_error(plane, denoised, outcome.sigma))
    error_map = np.zeros(noisy.shape, np.float32)
    rss = squared_distance(denoised, plane)
    return summarise([outcome], error_map, [as_stack(error_map)[0]], rss, peak_of(noisy, peak))


def _local_error(plane: Array, denoised: Array, sigma: float) -> Array:
    """The posterior variance plus the distance from the posterior mean, both by the reference.

    A poor denoiser's own Jacobian does not show where it errs: a blur's is the same everywhere.
    """
    noise = white_profile(sigma, plane.shape[-1])
    best = subject_of(_reference().denoiser, plane, noise)
    gap = np.asarray(smooth(np.square(denoised - best.denoised)))
    return sigma**2 * best.survey(noise, STEP)[0] + gap


def _reference() -> Reference:
    network = cached_model(REFERENCE_MODEL)
    calibration = calibration_of(network)
    assert calibration
    return Reference(local_denoiser(network), calibration)
