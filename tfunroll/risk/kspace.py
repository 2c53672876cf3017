"""The figures of an MR image's error: over the image, and on the sampled frequencies."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.ndimage

from tfunroll.models.tiles import Tiling
from tfunroll.noise.description import Noise, WhiteNoise
from tfunroll.risk.measurement import (
    MeasurementRisk,
    assess_measurement,
    summarise_measurements,
)
from tfunroll.risk.report import Z_95, Refusal, Risk, decibels
from tfunroll.types import Array

KEPT = "the noise itself, as measured samples are kept"
NO_MEASUREMENT = "no figure for the measured samples"
HELD_OUT = "held-out samples"
SPREAD, SPREAD_OF_ONE = 0.9, 1.3
"""The estimate's standard deviation in dB: with many readouts held out, and more for only one."""


@dataclass(frozen=True, eq=False)
class ImageError:
    """From a scan, and from its rehearsal on a known truth."""

    squared_error: Array
    """Of each pixel in the rehearsal."""
    measured: Array
    """For each held-out readout, the squared error of the missing samples that it stands for."""
    rehearsed: Array


def with_image_error(risk: Risk, error: ImageError | Refusal, image: Array, unit: float) -> Risk:
    """`risk` has the figures of the sampled frequencies, and `error` is in units of `unit`."""
    if isinstance(error, Refusal):
        return remarked(risk, error.reason)
    if not (error.measured.any() and error.rehearsed.any() and error.squared_error.any()):
        return remarked(risk, "the error is too small to measure")
    local = scipy.ndimage.gaussian_filter(error.squared_error, 4)
    local *= unit**2 * error.measured.sum() / error.rehearsed.sum()
    psnr = decibels(float(np.abs(image).max()), local.mean())
    # The error of lines rests mostly on the one or two that are nearest to the centre.
    concentration = np.sum((error.measured / error.measured.sum()) ** 2)
    margin = Z_95 * math.sqrt(SPREAD**2 + concentration * SPREAD_OF_ONE**2)
    return replace(
        risk,
        rmse=math.sqrt(local.mean()),
        psnr=psnr,
        interval=(psnr - margin, psnr + margin),
        error_map=np.sqrt(local).astype(np.float32),
        method=HELD_OUT,
    )


def remarked(risk: Risk, remark: str) -> Risk:
    return replace(risk, reason="; ".join(filter(None, [remark, risk.reason])))


def risk_of_kept(noise: Noise, samples: int) -> Risk:
    outcome = MeasurementRisk(samples, 0.0, KEPT, samples * noise.sigma**2, samples, noise.sigma)
    return _summarised(replace(outcome, reason=noise.doubt))


def risk_of_denoised(measured: Array, predict: Callable[[Array], Array], noise: Noise) -> Risk:
    """SURE. `measured` is (coils, samples, 2), and `predict` gives the result's k-space there."""
    if noise.doubt or not (sigma := noise.sigma):
        return Risk(reason=f"{NO_MEASUREMENT}: {noise.doubt or 'σ is 0'}")
    unchecked = WhiteNoise(0, tolerance=math.inf)
    parts = assess_measurement(
        measured, predict(measured), predict, Tiling(), unchecked, sigma / math.sqrt(2)
    )
    # Figures are per complex sample.
    dof = parts.dof and parts.dof / 2
    return _summarised(replace(parts, count=parts.count // 2, dof=dof, sigma=sigma))


def _summarised(error: MeasurementRisk) -> Risk:
    reason = error.reason and f"{NO_MEASUREMENT}: {error.reason}"
    return replace(summarise_measurements([error]), reason=reason)
