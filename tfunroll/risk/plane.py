"""Choosing the valid way to estimate one plane's error, and applying it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf

from tfunroll.models.tiles import Tiling, strips, thinned
from tfunroll.risk.identity import DRIFTS, Reading, Reference, read_identity
from tfunroll.risk.noise import Noise, WhiteNoise
from tfunroll.risk.noise_estimation import AMBIGUOUS, TOO_SMALL
from tfunroll.risk.report import Estimate, Refusal
from tfunroll.risk.sensitivity import Derivative, probes_for, sense, smooth
from tfunroll.risk.whiteness import bears_out
from tfunroll.types import Array, Tensor

SURE, IDENTITY = "SURE", "DOF identity"


@dataclass(frozen=True)
class Subject:
    """A denoised plane whose error is wanted."""

    noisy: Array
    denoised: Array
    derivative: Derivative
    tiling: Tiling
    is_reference: bool = False
    """Whether `denoised` is the reference's own result for the noise as first estimated."""


def assess(
    subject: Subject, found: Noise, sigma: float | None, reference: Callable[[], Reference]
) -> Estimate | Refusal:
    """`found` is the noise as estimated from the plane, and `sigma` what the user says it is."""
    if sigma == 0:
        return Refusal("σ is 0, so there is no noise to measure the error by")
    remark = None if sigma is None else _objection(subject, found, sigma)
    if sigma is not None and remark is None:
        return sure(subject, sigma)
    if found.doubt:
        return Refusal(remark if remark and found.doubt == TOO_SMALL else found.doubt)
    if found.inside(thinned(subject.noisy).astype(np.float32)).mean() < 0.6:
        return Refusal("over 40% of the samples are clipped")
    outcome = _identity(subject, found, reference())
    return replace(outcome, remark=remark) if isinstance(outcome, Estimate) else outcome


def _objection(subject: Subject, found: Noise, sigma: float) -> str | None:
    """Why SURE would mislead: it is off by a decibel for each 2% that σ is."""
    if found.kind != "white" or found.doubt not in (None, AMBIGUOUS, TOO_SMALL):
        return f"SURE needs white noise, and this is {found.description}"
    if not bears_out(sigma, found.sigma, found.tolerance, found.tilt):
        return f"SURE needs the true σ, and the picture shows {found.sigma:.3g}, not {sigma:.3g}"
    if found.intact_share(subject.noisy, subject.tiling) < 0.99:
        return "SURE needs noise in every pixel, and some are clipped or blank"
    return None


def sure(subject: Subject, sigma: float) -> Estimate:
    def terms(noisy: Array, denoised: Array) -> list[Array]:
        seen = sense(subject.derivative, noisy, denoised, WhiteNoise(sigma))
        return [seen.local_variance, np.square(denoised - noisy), seen.diagonal, seen.passed]

    plane, variance = subject.noisy, sigma**2
    local, rss, dof, passed = subject.tiling.apply(terms, plane, subject.denoised, summed=3)
    relative_rss, squared_norm = np.array([rss, passed]) / variance
    moments = sure_moments(relative_rss, dof, squared_norm, plane.size, probes_for(plane))
    mse, scatter = map(float, moments)
    return Estimate(
        SURE,
        mse=mse * variance,
        variance=scatter * variance**2,
        spread=0.0,
        squared_error=local,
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
    reading = read_identity(subject.noisy, found, reference.denoiser, known)
    sigma = reading.noise.sigma * reading.drift
    if not DRIFTS[0] < sigma / found.sigma < DRIFTS[1]:
        return Refusal("the noise does not behave like white or photon noise")
    squared_error, count = reading.local_variance, subject.noisy.size
    squared_error *= float(reference.calibration.factor(reading.features))
    estimate = Estimate(
        IDENTITY if found.kind == "white" else f"{IDENTITY} for {found.description}",
        mse=float(squared_error.mean()),
        # The probe's scatter, and about twice that again for this one draw of the noise.
        variance=(4 + 2 / probes_for(subject.noisy)) * sigma**2 * reading.passed / count**2,
        spread=float(reference.calibration.spread(reading.features)),
        squared_error=squared_error,
        dof=reading.dof,
        sigma=sigma,
    )
    if not subject.is_reference:
        return _transfer(estimate, reading, found, subject)
    # The same network at the same σ or a nearby one: the gap is not worth a further pass.
    gap = squared_distance(subject.denoised, reading.denoised)
    return replace(estimate, mse=estimate.mse + gap / count)


def _transfer(estimate: Estimate, reading: Reading, found: Noise, subject: Subject) -> Estimate:
    """From the reference's error to another result's. Their SUREs differ by terms free of nσ²."""

    def terms(noisy: Array, ours: Array, theirs: Array, local: Array) -> list[Array]:
        seen = sense(subject.derivative, noisy, theirs, reading.noise, level=ours)
        gap = np.square(theirs - ours)
        difference = np.square(theirs - noisy) - np.square(ours - noisy) + 2 * seen.covariance
        excess = np.where(found.intact(noisy), difference, gap)
        return [local + smooth(gap), excess, gap, seen.diagonal, seen.passed]

    planes = subject.noisy, reading.denoised, subject.denoised, estimate.squared_error
    local, excess, gap, dof, passed = subject.tiling.apply(
        terms, *planes, summed=4, into=planes[-1]
    )
    mse = estimate.mse + (excess - 2 * reading.intact_variance) / local.size
    scatter = 4 * gap + 8 * abs(passed - reading.passed)
    return replace(
        estimate,
        mse=mse,
        variance=estimate.variance + estimate.sigma**2 * scatter / local.size**2,
        spread=estimate.spread * estimate.mse / max(mse, estimate.mse / 2),
        squared_error=local,
        dof=dof,
    )


def squared_distance(first: Array, second: Array) -> float:
    squares = (np.square(first[rows] - second[rows]) for rows in strips(first))
    return sum(float(strip.sum(dtype=np.float64)) for strip in squares)
