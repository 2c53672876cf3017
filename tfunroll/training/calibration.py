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
TAILS = 4
"""The degrees of freedom of Student's t. A few pictures stray far."""


def measure_cases(network: UnrolledNetwork, planes: Iterable[Array]) -> tuple[Array, Array]:
    """For one simulated capture of each plane, its features and log(true error / tr JC)."""
    features, shortfalls = [], []
    for number, plane in enumerate(planes):
        rng = np.random.default_rng([2, number])
        channels = 3 if plane.shape[-1] == 3 and rng.random() < 0.3 else 1
        picture = random_picture(np.asarray(to_255(plane), np.uint8), channels, rng, least=40)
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
    """The spread is scaled so that the interval holds 95% of the cases that a fit has not seen."""
    folds, misses = np.arange(len(features)) * FOLDS // len(features), []
    for fold in range(FOLDS):
        seen = folds != fold
        correction, spread = _fit(features[seen], shortfalls[seen])(
            np.asarray(features[~seen], np.float32)
        )
        misses += list(np.abs(shortfalls[~seen] - correction) / spread)
    calibration = _fit(features, shortfalls)
    # The first feature is constant.
    calibration.log_spread[0] += np.log(np.quantile(misses, 0.95) / Z_95)
    return calibration


def _fit(features: Array, shortfalls: Array) -> Calibration:
    """The most likely weights, under a Gaussian prior."""
    count, inputs = features.shape
    units, features = min(count // CASES_PER_UNIT, 24), np.asarray(features, np.float64)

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
        return value + 4 * weights @ weights, gradient + 8 * weights

    start = np.random.default_rng(0).normal(0, 0.1, inputs * units + 2 * (inputs + units))
    best = scipy.optimize.minimize(
        cost, start, jac=True, method="L-BFGS-B", options={"maxiter": 1500}
    )
    hidden, outputs = split(np.asarray(best.x, np.float32))
    return Calibration(hidden, *outputs.T.copy())
