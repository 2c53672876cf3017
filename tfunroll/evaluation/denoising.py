"""Scoring a denoiser on clean images, by the usual protocol: noise unclipped, output clipped."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from tfunroll.evaluation.metrics import psnr, ssim
from tfunroll.io.planes import to_255
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.restore.tiling import unit_denoiser
from tfunroll.risk.noise import WhiteNoise
from tfunroll.risk.plane import Subject, sure
from tfunroll.risk.report import decibels
from tfunroll.risk.sensitivity import finite_difference
from tfunroll.types import Array

PEAK = 255.0


@dataclass(frozen=True)
class Trial:
    clean: Array
    noisy: Array
    denoised: Array
    scores: dict[str, float | None]


def noisy_copies(
    planes: Iterable[Array], sigma: float, seed: int = 0
) -> Iterator[tuple[Array, Array]]:
    """(clean, noisy) float32 pairs on the 0–255 scale."""
    rng = np.random.default_rng(seed)
    for plane in planes:
        clean = to_255(plane).astype(np.float32)
        yield clean, clean + np.float32(sigma) * rng.standard_normal(clean.shape, np.float32)


def denoise_with_sure(network: UnrolledNetwork, noisy: Array, sigma: float) -> tuple[Array, float]:
    """The result for white noise, and SURE's estimate of its mean squared error."""

    def denoise(plane: Array) -> Array:
        return WhiteNoise(sigma).remove(plane, unit_denoiser(network))

    denoised = denoise(noisy)
    subject = Subject(noisy, denoised, finite_difference(denoise, noisy, denoised))
    return denoised, sure(subject, sigma).mse


def trials(
    network: UnrolledNetwork, planes: Iterable[Array], sigma: float, seed: int = 0
) -> Iterator[Trial]:
    for clean, noisy in noisy_copies(planes, sigma, seed):
        denoised, sure_mse = denoise_with_sure(network, noisy, sigma)
        denoised = denoised.clip(0, PEAK)
        scores = {
            "input_psnr": psnr(noisy, clean, PEAK),
            "psnr": psnr(denoised, clean, PEAK),
            "ssim": ssim(denoised, clean, PEAK),
            "sure_psnr": decibels(PEAK, sure_mse) if sure_mse > 0 else None,
        }
        yield Trial(clean, noisy, denoised, scores)


def average(scores: list[dict[str, float | None]], sigma: float) -> dict[str, float | None]:
    """Each score's mean over the images that have it, with the protocol's settings."""
    summary: dict[str, float | None] = {"images": len(scores), "sigma": sigma, "peak": PEAK}
    for name in scores[0]:
        values = [value for each in scores if (value := each[name]) is not None]
        summary[name] = round(fmean(values), 4) if values else None
    return summary
