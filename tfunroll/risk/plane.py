"""Choosing the valid way to estimate one plane's error, and applying it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tfunroll.models.tiles import Tiling, strips, thinned
from tfunroll.noise.clipping import clipping_bounds
from tfunroll.noise.description import Noise
from tfunroll.noise.profile import Profile, white_profile
from tfunroll.noise.removal import Denoiser
from tfunroll.risk.identity import IDENTITY_STEP, Reference, identity_error
from tfunroll.risk.report import WIDEST_SPREAD, Estimate, Refusal
from tfunroll.risk.sensitivity import (
    STEP,
    Derivative,
    Sensitivity,
    finite_difference,
    probes_for,
    sense,
    smooth,
)
from tfunroll.risk.sure import INCOMPLETE, NOT_WHITE, WRONG_SIGMA, objection, sure_moments
from tfunroll.types import Array

SURE, IDENTITY = "SURE", "DOF identity"


@dataclass(frozen=True)
class Subject:
    """A denoised plane whose error is wanted."""

    noisy: Array
    denoised: Array
    derivative: Callable[[float], Derivative]
    """For a finite difference of so many σ."""
    tiling: Tiling
    near_optimal: bool = False
    """Whether `denoised` is the reference's own result."""
    stripes: float = 0.0
    """The variance that is left of those."""
    valid: Array | None = None
    """Which samples count, unless all do."""

    @property
    def count(self) -> int:
        return self.noisy.size if self.valid is None else int(np.count_nonzero(self.valid)) or 1

    def survey(self, noise: Profile, step: float) -> tuple[Array, Sensitivity]:
        """The local posterior variance, and the mean of each term; both in σ²."""

        def terms(noisy: Array, denoised: Array, *valid: Array) -> list[Array]:
            seen = sense(self.derivative(step), noisy, denoised, noise, probes_for(self.noisy))
            return [seen.local, *(x * valid[0] if valid else x for x in seen)]

        planes = [x for x in (self.noisy, self.denoised, self.valid) if x is not None]
        local, *sums = self.tiling.apply(terms, *planes, summed=len(Sensitivity._fields))
        return local, Sensitivity(*np.asarray(np.divide(sums, self.count), np.float32))


def assess(
    subject: Subject,
    found: Noise,
    sigma: float | None,
    reference: Callable[[], Reference],
    as_found: bool = False,
) -> Estimate | Refusal:
    """`found` is the noise as estimated from the plane, and `sigma` what the user says it is.

    `as_found` is whether the subject was denoised for just that noise.
    """
    if sigma == 0:
        return Refusal("σ is 0, so there is no noise to measure the error by")
    if not found.sigma:
        return Refusal("no noise was found")
    if sigma is None:
        return _by_identity(subject, found, reference(), subject.near_optimal and as_found)
    estimate, means = sure(subject, sigma)
    noise, count = found.profile_for(subject.noisy), np.float32(subject.count)
    objected = int(objection(np.float32(sigma), noise, means, count, subject.near_optimal))
    if objected == NOT_WHITE:
        return Refusal("SURE needs white noise of one level, and this is not; leave σ out")
    remark = {
        WRONG_SIGMA: f"SURE needs the true σ, and the picture suggests {found.sigma:.3g}",
        INCOMPLETE: "SURE needs noise in every pixel, and some are clipped or blank",
    }.get(objected)
    if remark is None:
        return estimate
    del estimate  # Its map is as large as the picture.
    outcome = _by_identity(subject, found, reference(), False)
    return replace(outcome, remark=remark) if isinstance(outcome, Estimate) else Refusal(remark)


def sure(subject: Subject, sigma: float) -> tuple[Estimate, Sensitivity]:
    plane = subject.noisy
    noise = white_profile(sigma, plane.shape[-1], *clipping_bounds(thinned(plane)))
    local, means = subject.survey(noise, STEP)
    mse, variance = map(float, sure_moments(means, subject.count, probes_for(plane)))
    dof = float(means.dof) * subject.count
    return Estimate(SURE, mse * sigma**2, variance * sigma**4, 0.0, local, dof, sigma), means


def subject_of(
    denoiser: Denoiser, noisy: Array, noise: Profile, denoised: Array | None = None
) -> Subject:
    def derivative(step: float) -> Derivative:
        return finite_difference(lambda piece: denoiser.run(piece, noise), step)

    denoised = denoiser(noisy, noise) if denoised is None else denoised
    return Subject(noisy, denoised, derivative, denoiser.tiling)


def _by_identity(
    subject: Subject, found: Noise, reference: Reference, is_reference: bool
) -> Estimate | Refusal:
    noise, count = found.profile_for(subject.noisy), subject.count
    best = subject if is_reference else subject_of(reference.denoiser, subject.noisy, noise)
    best = replace(best, valid=subject.valid)
    local, means = best.survey(noise, IDENTITY_STEP)
    samples, stripes = np.array([count, subject.stripes], np.float32)
    mse, spread = map(float, identity_error(means, noise, samples, reference.calibration, stripes))
    method = IDENTITY if found.kind == "white" else f"{IDENTITY} for {found.description}"
    dof, sigma = float(means.dof) * count, found.sigma
    estimate = Estimate(method, mse * sigma**2, 0.0, spread, local, dof, sigma)
    if not is_reference:
        estimate = _transfer(estimate, best, means, subject, noise)
    return (
        estimate if estimate.spread < WIDEST_SPREAD else Refusal(_why_unsure(noise, means, count))
    )


def _transfer(
    estimate: Estimate, best: Subject, ours: Sensitivity, subject: Subject, noise: Profile
) -> Estimate:
    """From the reference's error to another result's. Their SUREs differ by terms free of tr C."""
    variance, count, local = estimate.sigma**2, subject.count, estimate.squared_error
    theirs = subject.survey(noise, IDENTITY_STEP)[1]
    local *= estimate.mse / (local.mean() or 1)

    def mapped(local: Array, first: Array, second: Array) -> list[Array]:
        return [local + smooth(np.square(first - second))]

    subject.tiling.apply(mapped, local, best.denoised, subject.denoised, into=local)
    gap = squared_distance(best.denoised, subject.denoised) / count
    following = 2 * variance * float(theirs.covariance - ours.covariance)
    excess = variance * float(theirs.rss - ours.rss) + following
    # Two results cannot differ in their errors by more than their distance allows.
    leeway = 2 * (gap * estimate.mse) ** 0.5
    mse = max(estimate.mse + gap + float(np.clip(excess - gap, -leeway, leeway)), 1e-6 * variance)
    # Stein's lemma holds neither for coding errors nor for the bias of clipping.
    unproven = min(float(noise.verdicts.compression) + np.exp(noise.verdicts.bias / 2) - 0.05, 1)
    doubts = estimate.spread * estimate.mse, following * noise.tolerance, unproven * leeway / 3
    scatter = 4 * gap + 8 * variance * abs(float(theirs.passed - ours.passed))
    return replace(
        estimate,
        mse=mse,
        variance=variance * scatter / count,
        spread=float(np.linalg.norm(doubts)) / mse,
        dof=float(theirs.dof) * count,
    )


def _why_unsure(noise: Profile, means: Sensitivity, count: int) -> str:
    causes = {
        "the picture is too small to measure its noise": count < 3000,
        "clipping or taking magnitudes has shifted the values": noise.verdicts.bias > -2,
        "compression has hidden how much noise there was": noise.verdicts.compression > 0.3,
        "the noise is too faint to tell from the picture's own detail": noise.tolerance > 0.3,
        "the error is too small beside the noise": means.covariance < 0.03 * means.power,
        "the noise does not fit the model closely enough": True,
    }
    cause = next(cause for cause, holds in causes.items() if holds)
    return f"{cause}, so a figure could be several decibels off"


def squared_distance(first: Array, second: Array) -> float:
    squares = (np.square(first[rows] - second[rows]) for rows in strips(first))
    return sum(float(strip.sum(dtype=np.float64)) for strip in squares)
