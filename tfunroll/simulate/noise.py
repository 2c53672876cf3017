"""Noise for training and evaluation. It is never clipped or rounded."""

import math
from collections.abc import Callable

import keras
import numpy as np
from keras import ops

from tfunroll.types import Tensor

Normal = Callable[[Tensor], Tensor]
"""Draws standard normal numbers of a given shape."""


def add_noise(images: Tensor, sigma: Tensor, normal: Normal = keras.random.normal) -> Tensor:
    """Add white Gaussian noise to (batch, height, width, channels), with one σ or one per image."""
    images = ops.convert_to_tensor(images, "float32")
    sigma = ops.reshape(ops.cast(sigma, "float32"), (-1, 1, 1, 1))
    return images + sigma * ops.cast(normal(ops.shape(images)), "float32")


def as_uniform(normal: Tensor) -> Tensor:
    """Standard normal numbers, spread evenly from 0 to 1."""
    return (1 + ops.erf(normal / math.sqrt(2))) / 2


def as_index(count: int, normal: Tensor) -> Tensor:
    """Standard normal numbers, spread evenly over the integers below `count`."""
    return ops.minimum(ops.cast(count * as_uniform(normal), "int32"), count - 1)


def log_uniform(rng: np.random.Generator, least: float, most: float) -> float:
    return math.exp(rng.uniform(math.log(least), math.log(most)))
