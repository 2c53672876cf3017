"""Scoring a denoiser on clean images, by the usual protocol: noise unclipped, output clipped."""

from collections.abc import Iterable, Iterator

import numpy as np

from tfunroll.evaluation.trials import PEAK, Trial
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.noise.profile import white_profile
from tfunroll.planes import to_255
from tfunroll.restore.denoiser import denoiser_of
from tfunroll.risk.plane import subject_of, sure
from tfunroll.risk.report import decibels
from tfunroll.types import Array


def noisy_copies(
    planes: Iterable[Array], sigma: float, seed: int = 0
) -> Iterator[tuple[Array, Array]]:
    """(clean, noisy) float32 pairs on the 0–255 scale."""
    rng = np.random.default_rng(seed)
    for plane in planes:
        clean = to_255(plane).astype(np.float32)
        yield clean, clean + np.float32(sigma) * rng.standard_normal(clean.shape, np.float32)


def denoise_with_sure(
    network: UnrolledNetwork, noisy: Array, sigma: float, iterations: int | None = None
) -> tuple[Array, float]:
    """The result for white noise, and SURE's estimate of its mean squared error."""
    subject = subject_of(
        denoiser_of(network, iterations), noisy, white_profile(sigma, noisy.shape[-1])
    )
    return subject.denoised, sure(subject, sigma)[0].mse


def denoising_trials(
    network: UnrolledNetwork,
    planes: Iterable[Array],
    sigma: float,
    iterations: int | None = None,
    seed: int = 0,
) -> Iterator[Trial]:
    for clean, noisy in noisy_copies(planes, sigma, seed):
        denoised, sure_mse = denoise_with_sure(network, noisy, sigma, iterations)
        sure_psnr = decibels(PEAK, sure_mse) if sure_mse > 0 else None
        yield Trial.scored(clean, noisy, denoised, sure_psnr=sure_psnr)
