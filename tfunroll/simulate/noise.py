"""Random numbers for simulations."""

import math

import numpy as np

from tfunroll.types import Array


def add_noise(batch: Array, sigma: Array, rng: np.random.Generator) -> Array:
    """White Gaussian noise, with one σ for each member. It is never clipped or rounded."""
    sigma = np.reshape(sigma, (-1, *[1] * (batch.ndim - 1))).astype(np.float32)
    return batch + sigma * rng.standard_normal(batch.shape, np.float32)


def log_uniform(rng: np.random.Generator, least: float, most: float) -> float:
    return math.exp(rng.uniform(math.log(least), math.log(most)))
