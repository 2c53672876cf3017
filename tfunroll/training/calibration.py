"""Fitting the DOF identity's correction and spread for one model, against ground truth."""

from collections.abc import Iterable

import numpy as np
import scipy.optimize

from tfunroll.errors import InputError
from tfunroll.io.planes import to_255
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.noise.removal import local_denoiser
from tfunroll.restore.page_noise import measure_noise
from tfunroll.restore.pages import Page
from tfunroll.risk.identity import IDENTITY_STEP, Calibration, features_of, posterior_variance
from tfunroll.risk.plane import subject_of
from tfunroll.risk.report import Z_95
from tfunroll.simulate.pictures import random_picture
from tfunroll.types import Array

FEW_CASES = 50
CASES_PER_UNIT = 150
"""Of the hidden layer, so that few cases get a simple law."""
FOLDS = 4
MEMBERS = 4
TAILS = 3
"""The degrees of freedom of Student's t. A few pictures stray far."""


def measure_cases(network: UnrolledNetwork, planes: Iterable[Array]) -> tuple[Array, Array]:
    """For one simulated capture of each plane, its features and log(true error / tr JC)."""
    features, shortfalls = [], []
    for number, plane in enumerate(planes):
        rng = np.random.default_rng([2, number])
        channels = 3 if plane.shape[-1] == 3 and rng.random() < 0.3 else 1
        picture = random_picture(np.asarray(to_255(plane), np.uint8), channels, rng, least=40)
        if np.any(picture.stored != picture.capture.noisy):
            continue  # A cluster of bad pixels that stays is an error that no probe can see.
        page = Page.inspect(picture.stored, None, repair=True)
        # Channels that are restored apart are much alike as cases.
        for noise in measure_noise([page])[:1]:
            assert noise.profile
            part = noise.channels[: len(noise.profile.curve)]
            subject = subject_of(local_denoiser(network), page.values(part, noise), noise.profile)
            _, means = subject.survey(noise.profile, IDENTITY_STEP)
            error = np.mean(np.square(subject.denoised - picture.capture.truth[..., part]))
            features.append(features_of(means, noise.profile, subject.count))
            ratio = error / noise.sigma**2 / posterior_variance(means)
            shortfalls.append(np.log(ratio + 1e-3))
    usable = np.isfinite(features).all(axis=-1) & np.isfinite(shortfalls)
    if usable.sum() < FEW_CASES:
        raise InputError(f"calibration needs {FEW_CASES} usable copies, and has {usable.sum()}")
    return np.array(features)[usable], np.array(shortfalls)[usable]


def fit_calibration(features: Array, shortfalls: Array) -> Calibration:
    """The spread is scaled by the misses on cases that a fit has not seen.

    The interval holds 90% of the half that is best predicted. The simulator's cases are odder than
    real pictures, and at 95% hardly any picture would get a figure.
    """
    folds = np.arange(len(features)) * FOLDS // len(features)
    corrections, spreads = np.zeros((2, len(features)))
    for fold in range(FOLDS):
        seen = folds != fold
        fitted = _ensemble(features[seen], shortfalls[seen])
        corrections[~seen], spreads[~seen] = fitted(features[~seen].astype(np.float32))
    misses = (np.abs(shortfalls - corrections) / spreads)[spreads <= np.median(spreads)]
    calibration = _ensemble(features, shortfalls)
    # The first feature is constant.
    calibration.log_spread[0] += np.log(max(np.quantile(misses, 0.9), Z_95) / Z_95)
    return calibration


def _ensemble(features: Array, shortfalls: Array) -> Calibration:
    """The mean of several fits, as one with all of their hidden units."""
    members = [_fit(features, shortfalls, seed) for seed in range(MEMBERS)]
    direct, through = np.split(np.array([x[1] for x in members]) / MEMBERS, [features.shape[1]], 1)
    outputs = np.concatenate([direct.sum(axis=0), *through])
    return Calibration(np.hstack([hidden for hidden, _ in members]), *outputs.T.copy())


def _fit(features: Array, shortfalls: Array, seed: int) -> tuple[Array, Array]:
    """The most likely hidden and output weights, under a Gaussian prior."""
    count, inputs = features.shape
    units, features = min(count // CASES_PER_UNIT, 12), np.asarray(features, np.float64)

    def split(weights: Array) -> tuple[Array, Array]:
        hidden, outputs = np.split(weights, [inputs * units])
        return hidden.reshape(inputs, units), outputs.reshape(inputs + units, 2)

    def cost(weights: Array) -> tuple[float, Array]:
        hidden, outputs = split(weights)
        both = np.hstack([features, active := np.tanh(features @ hidden)])
        correction, log_scale = (both @ outputs).T
        miss = (shortfalls - correction) * np.exp(-log_scale)
        pull = (TAILS + 1) * miss / (TAILS + miss**2)
        slopes = np.stack([-pull * np.exp(-log_scale), 1 - pull * miss], axis=-1)
        inner = features.T @ (slopes @ outputs[inputs:].T * (1 - active**2))
        value = np.sum((TAILS + 1) / 2 * np.log1p(miss**2 / TAILS) + log_scale)
        gradient = np.concatenate([inner.ravel(), (both.T @ slopes).ravel()])
        return value + 2 * weights @ weights, gradient + 4 * weights

    start = np.random.default_rng(seed).normal(0, 0.1, inputs * units + 2 * (inputs + units))
    best = scipy.optimize.minimize(
        cost, start, jac=True, method="L-BFGS-B", options={"maxiter": 300}
    )
    return split(best.x.astype(np.float32))
