"""What can be said of the error in MRI: only the error on the frequencies that were sampled."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tfunroll.models.tiles import Tiling
from tfunroll.noise.description import WhiteNoise
from tfunroll.risk.measurement import (
    MeasurementRisk,
    assess_measurement,
    summarise_measurements,
)
from tfunroll.risk.report import Risk
from tfunroll.types import Array

KEPT = "the noise itself, as measured samples are kept"
SAMPLED_ONLY = "only the error on the sampled frequencies can be estimated"
FEWEST_SAMPLES = 200


def kspace_noise(kspace: Array, mask: Array) -> WhiteNoise:
    """√E|noise|² in the outermost samples. It is too high unless their power has levelled off."""
    down, across = (np.fft.fftshift(np.fft.fftfreq(side)) for side in mask.shape)
    outwards = np.argsort(np.hypot(down[:, None], across)[mask], kind="stable")
    power = np.abs(kspace[:, mask][:, outwards]).astype(float) ** 2
    eighth = max(len(outwards) // 8, 1)
    inner, outer = (
        # Noise's power is exponentially distributed; the median passes over spikes.
        math.sqrt(np.median(ring, axis=1).mean() / math.log(2))
        for ring in (power[:, -3 * eighth :][:, :eighth], power[:, -eighth:])
    )
    count = eighth * len(kspace)
    if count < FEWEST_SAMPLES or abs(inner - outer) > outer * (0.05 + 2.5 / math.sqrt(count)):
        return WhiteNoise(outer, doubt="signal reaches the edge of k-space, so σ is an upper bound")
    return WhiteNoise(outer)


def risk_of_kept(noise: WhiteNoise, samples: int) -> Risk:
    outcome = MeasurementRisk(samples, 0.0, KEPT, samples * noise.sigma**2, samples, noise.sigma)
    return _summarised(replace(outcome, reason=noise.doubt))


def risk_of_denoised(measured: Array, predict: Callable[[Array], Array], sigma: float) -> Risk:
    """SURE. `measured` is (coils, samples, 2), and `predict` gives the result's k-space there."""
    unchecked = WhiteNoise(0, tolerance=math.inf)
    parts = assess_measurement(
        measured, predict(measured), predict, Tiling(), unchecked, sigma / math.sqrt(2)
    )
    # Figures are per complex sample.
    dof = parts.dof and parts.dof / 2
    return _summarised(replace(parts, count=parts.count // 2, dof=dof, sigma=sigma))


def _summarised(error: MeasurementRisk) -> Risk:
    return replace(summarise_measurements([error]), reason=error.reason or SAMPLED_ONLY)
