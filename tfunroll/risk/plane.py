"""Choosing the valid way to estimate one plane's error, and applying it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf

from tfunroll.risk.identity import DRIFTS, Reading, Reference, read_identity
from tfunroll.risk.noise import Noise, WhiteNoise
from tfunroll.risk.noise_estimation import AMBIGUOUS, TOO_SMALL
from tfunroll.risk.report import Estimate, Refusal
from tfunroll.risk.sensitivity import Derivative, sense, smooth
from tfunroll.risk.whiteness import bears_out
from tfunroll.types import Array, Tensor

SURE, IDENTITY = "SURE", "DOF identity"


@dataclass(frozen=True)
class Subject:
    """A denoised plane whose error is wanted."""

    noisy: Array
    denoised: Array
    derivative: Derivative
    is_reference: bool = False
    """Whether `denoised` is the reference's own result for the noise as first estimated."""


def assess(
    subject: Subject, found: Noise, sigma: float | None, reference: Callable[[], Reference]
) -> Estimate | Refusal:
    """`found` is the noise as estimated from the plane, and `sigma` what the user says it is."""
    if sigma == 0:
        return Refusal("σ is 0, so there is no noise to measure the error by")
    remark = None if sigma is None else _objection(subject.noisy, found, sigma)
    if sigma is not None and remark is None:
        return sure(subject, sigma)
    if found.doubt:
        return Refusal(remark if remark and found.doubt == TOO_SMALL else found.doubt)
    if np.mean((subject.noisy <= found.low) | (subject.noisy >= found.high)) > 0.4:
        return Refusal("over 40% of the samples are clipped")
    outcome = _identity(subject, found, reference())
    return replace(outcome, remark=remark) if isinstance(outcome, Estimate) else outcome


def _objection(noisy: Array, found: Noise, sigma: float) -> str | None:
    """Why SURE would mislead: it is off by a decibel for each 2% that σ is."""
    if found.kind != "white" or found.doubt not in (None, AMBIGUOUS, TOO_SMALL):
        return f"SURE needs white noise, and this is {found.description}"
    if not bears_out(sigma, found.sigma, found.tolerance, found.tilt):
        return f"SURE needs the true σ, and the picture shows {found.sigma:.3g}, not {sigma:.3g}"
    if found.intact(noisy).mean() < 0.99:
        return "SURE needs noise in every pixel, and some are clipped or blank"
    return None


def sure(subject: Subject, sigma: float) -> Estimate:
    noisy, count, variance = subject.noisy, subject.noisy.size, sigma**2
    sensitivity = sense(subject.derivative, noisy, subject.denoised, WhiteNoise(sigma))
    rss, dof = squared_distance(subject.denoised, noisy), sensitivity.dof
    relative_rss, squared_norm = np.array([rss, sensitivity.passed]) / variance
    mse, scatter = map(
        float, sure_moments(relative_rss, dof, squared_norm, count, sensitivity.probes)
    )
    return Estimate(
        SURE,
        mse=mse * variance,
        variance=scatter * variance**2,
        spread=0.0,
        squared_error=sensitivity.local_variance,
        dof=dof,
        sigma=sigma,
    )


def sure_moments(
    rss: Tensor, dof: Tensor, squared_norm: Tensor, count: Tensor, probes: int
) -> tuple[Tensor, Tensor]:
    """Stein's unbiased estimate of the MSE for σ = 1, and its variance by Bellec and Zhang.

    `squared_norm` is ‖J‖². It bounds tr J², and equals it for a symmetric J, as a good denoiser's
    nearly is.
    """
    probing = 8 * tf.nn.relu(squared_norm - dof**2 / count) / probes
    variance = 4 * rss + 4 * squared_norm - 2 * count + probing
    return (rss + 2 * dof) / count - 1, tf.maximum(variance, count / 5) / count**2


def _identity(subject: Subject, found: Noise, reference: Reference) -> Estimate | Refusal:
    known = subject.denoised if subject.is_reference else None
    reading = read_identity(subject.noisy, found, reference.unit_denoiser, known)
    sigma = reading.noise.sigma * reading.drift
    if not DRIFTS[0] < sigma / found.sigma < DRIFTS[1]:
        return Refusal("the noise does not behave like white or photon noise")
    sensitivity, count = reading.sensitivity, subject.noisy.size
    squared_error = sensitivity.local_variance * float(
        reference.calibration.factor(reading.features)
    )
    estimate = Estimate(
        IDENTITY if found.kind == "white" else f"{IDENTITY} for {found.description}",
        mse=float(squared_error.mean()),
        # The probe's scatter, and about twice that again for this one draw of the noise.
        variance=(4 + 2 / sensitivity.probes) * sigma**2 * sensitivity.passed / count**2,
        spread=float(reference.calibration.spread(reading.features)),
        squared_error=squared_error,
        dof=sensitivity.dof,
        sigma=sigma,
    )
    return estimate if reading.denoised is known else _transfer(estimate, reading, subject)


def _transfer(estimate: Estimate, reading: Reading, subject: Subject) -> Estimate:
    """From the reference's error to another result's. Their SUREs differ by terms free of nσ²."""
    noisy, ours, theirs = subject.noisy, reading.denoised, subject.denoised
    gap = np.square(theirs - ours)
    if subject.is_reference:
        # The same network at a nearby σ: the gap is small, and not worth a further pass.
        return replace(estimate, mse=estimate.mse + float(gap.mean()))
    sensitivity = sense(subject.derivative, noisy, ours, reading.noise)
    difference = (
        np.square(theirs - noisy)
        - np.square(ours - noisy)
        + 2 * (sensitivity.covariance - reading.sensitivity.covariance)
    )
    mse = estimate.mse + float(np.where(reading.intact, difference, gap).mean())
    scatter = 4 * gap.sum() + 8 * abs(sensitivity.passed - reading.sensitivity.passed)
    return replace(
        estimate,
        mse=mse,
        variance=estimate.variance + estimate.sigma**2 * float(scatter) / noisy.size**2,
        spread=estimate.spread * estimate.mse / max(mse, estimate.mse / 2),
        squared_error=estimate.squared_error + smooth(gap),
        dof=sensitivity.dof,
    )


def squared_distance(first: Array, second: Array) -> float:
    return float(np.square(first - second).sum(dtype=np.float64))
