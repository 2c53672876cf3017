"""Fitting the DOF identity's correction and spread for one model, against ground truth."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import scipy.optimize
from tqdm import tqdm

from tfunroll.errors import InputError
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.noise.removal import local_denoiser
from tfunroll.planes import to_255
from tfunroll.restore.page_noise import measure_noise
from tfunroll.restore.pages import Page
from tfunroll.risk.identity import IDENTITY_STEP, Calibration, features_of, posterior_variance
from tfunroll.risk.plane import subject_of
from tfunroll.risk.report import WIDEST_SPREAD, Z_95
from tfunroll.runtime import THREADS
from tfunroll.simulate.pictures import random_picture
from tfunroll.simulate.sensors import uneven
from tfunroll.types import Array

FEW_CASES = 50
UNEVEN_EVERY = 10
"""The noise model cannot describe noise that varies by place, so extra cases teach its signs."""
CASES_PER_UNIT = 150
"""Of the hidden layer, so that few cases get a simple law."""
FOLDS = 4
MEMBERS = 4
TAILS = 5
"""The degrees of freedom of Student's t. A few pictures stray far."""


def measure_cases(network: UnrolledNetwork, planes: Sequence[Array]) -> tuple[Array, Array]:
    """For simulated captures of the planes, their features and log(true error / tr JC)."""
    jobs = [
        (plane, np.random.default_rng([2 + extra, number]), bool(extra))
        for number, plane in enumerate(planes)
        for extra in range(2 if number % UNEVEN_EVERY == 0 else 1)
    ]
    pool = ThreadPoolExecutor(THREADS)
    try:
        outcomes = pool.map(lambda job: _case(network, *job), jobs)
        cases = [x for x in tqdm(outcomes, total=len(jobs), disable=None) if x is not None]
    finally:
        pool.shutdown(cancel_futures=True)  # Or Ctrl-C would wait for them all.
    if len(cases) < FEW_CASES:
        raise InputError(f"calibration needs {FEW_CASES} usable copies, and has {len(cases)}")
    return np.array(cases)[:, :-1], np.array(cases)[:, -1]


def _case(
    network: UnrolledNetwork, plane: Array, rng: np.random.Generator, by_place: bool
) -> Array | None:
    channels = 3 if plane.shape[-1] == 3 and rng.random() < 0.25 else 1
    picture = random_picture(np.asarray(to_255(plane), np.uint8), channels, rng, least=40)
    # Bad pixels are left out: a cluster of them that stays is an error that no probe can see.
    noisy, mean = picture.capture.noisy, picture.capture.mean
    noisy = mean + uneven(noisy - mean, rng) if by_place else noisy
    page = Page.inspect(np.asarray(noisy, np.float32), None, repair=True)
    # Channels that are restored apart are much alike as cases.
    noise = next(iter(measure_noise([page])), None)
    if not noise or not noise.profile or not noise.sigma:
        return None
    part = noise.channels[: len(noise.profile.curve)]
    subject = subject_of(local_denoiser(network), page.values(part, noise), noise.profile)
    subject = replace(subject, valid=page.valid_in(part))
    _, means = subject.survey(noise.profile, IDENTITY_STEP)
    squares = np.square(subject.denoised - picture.capture.truth[..., part])
    error = np.mean(squares, where=True if subject.valid is None else subject.valid)
    shortfall = np.log(error / noise.sigma**2 / posterior_variance(means) + 1e-3)
    case = np.append(features_of(means, noise.profile, np.float32(subject.count)), shortfall)
    return case if np.isfinite(case).all() else None


def fit_calibration(features: Array, shortfalls: Array) -> Calibration:
    """The spread is widened until the interval holds 95% of the unseen cases that get a figure."""
    folds = np.arange(len(features)) * FOLDS // len(features)
    corrections, spreads = np.zeros((2, len(features)))
    for fold in range(FOLDS):
        seen = folds != fold
        fitted = _ensemble(features[seen], shortfalls[seen])
        corrections[~seen], spreads[~seen] = fitted(features[~seen].astype(np.float32))
    misses, widening = np.abs(shortfalls - corrections) / spreads, 1.0
    for _ in range(5):
        # With few cases there may be none, and then the best tenth stands in.
        shown = spreads <= max(WIDEST_SPREAD / widening, np.quantile(spreads, 0.1))
        widening = np.quantile(misses[shown], 0.95) / Z_95
    calibration = _ensemble(features, shortfalls)
    calibration.log_spread[0] += np.log(widening)  # The first feature is constant.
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
        return value + 4 * weights @ weights, gradient + 8 * weights

    start = np.random.default_rng(seed).normal(0, 0.1, inputs * units + 2 * (inputs + units))
    best = scipy.optimize.minimize(
        cost, start, jac=True, method="L-BFGS-B", options={"maxiter": 300}
    )
    return split(best.x.astype(np.float32))
