"""Fitting the DOF identity's correction and spread for one model, against ground truth."""

import itertools
from collections.abc import Iterable

import numpy as np
import scipy.optimize

from tfunroll.errors import InputError
from tfunroll.io.planes import centre_crop, to_255, to_grey
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.restore.unit_denoiser import unit_denoiser
from tfunroll.risk.identity import Calibration, read_identity
from tfunroll.risk.noise_estimation import estimate_noise
from tfunroll.risk.report import Z_95
from tfunroll.types import Array

SIGMAS = (6, 10, 15, 20, 25, 35, 50)
SIDE = 480
FEW_CASES = 50


def measure_cases(network: UnrolledNetwork, planes: Iterable[Array]) -> tuple[Array, Array]:
    """For one noisy copy of each plane, its reading's features and log(true error / σ²·DOF).

    The copies go through every σ in turn. Every third keeps its colour, and every fourth is 8-bit.
    """
    rng = np.random.default_rng(1)
    features, shortfalls = [], []
    for index, (plane, sigma) in enumerate(zip(planes, itertools.cycle(SIGMAS))):
        clean = to_255(centre_crop(plane, SIDE)).astype(np.float32)
        clean = to_grey(clean) if index % 3 else clean
        noisy = clean + sigma * rng.standard_normal(clean.shape, np.float32)
        noisy = noisy if index % 4 else noisy.round().clip(0, 255)
        noise = estimate_noise(noisy)
        if noise.doubt is None:
            reading = read_identity(noisy, noise, unit_denoiser(network))
            error = np.mean(np.square(reading.denoised - clean))
            features.append(reading.features)
            shortfalls.append(np.log(error / reading.local_variance.mean()))
    if len(features) < FEW_CASES:
        raise InputError(f"calibration needs {FEW_CASES} usable copies, and has {len(features)}")
    return np.array(features), np.array(shortfalls)


def fit_calibration(features: Array, shortfalls: Array) -> Calibration:
    """Maximum likelihood with Laplace errors, since a few textured pictures stray far."""

    def standardise(parameters: Array) -> tuple[Array, Array]:
        correction, log_spread = np.split(parameters, 2)
        log_scale = features @ log_spread
        return (shortfalls - features @ correction) / np.exp(log_scale), log_scale

    def cost(parameters: Array) -> float:
        residuals, log_scale = standardise(parameters)
        return np.mean(np.hypot(residuals, 0.1) + log_scale)

    best = scipy.optimize.minimize(cost, np.zeros(2 * features.shape[1])).x
    correction, log_spread = np.split(best.copy(), 2)
    # The first feature is constant: scale the spread so that the interval holds 95% of the cases.
    log_spread[0] += np.log(np.quantile(np.abs(standardise(best)[0]), 0.95) / Z_95)
    return Calibration(correction.round(4).tolist(), log_spread.round(4).tolist())
