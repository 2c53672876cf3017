"""How a denoiser's output follows the noise in its input, measured with probes shaped like it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfunroll.noise.pooling import local_mean
from tfunroll.noise.profile import Profile
from tfunroll.types import Array, Tensor

Derivative = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Maps a plane, its result and a direction b to Jb or Jᵀb, which have the same traces."""

STEP = 0.05
"""The finite difference, in σ: small for the network, and large beside bfloat16's rounding."""
PROBED_SAMPLES = 1 << 15


class Sensitivity(NamedTuple):
    """Of a denoiser with the Jacobian J, under noise of covariance C. Powers are in σ².

    Each is unbiased sample by sample, but too noisy to use except in sums.
    """

    rss: Tensor
    """(result − input)²."""
    dof: Tensor
    """The diagonal of J."""
    covariance: Tensor
    """The diagonal of JC: the posterior variance, if the denoiser is the best possible."""
    passed: Tensor
    """The diagonal of JCJᵀ: the noise that gets through."""
    power: Tensor
    """The diagonal of C."""
    clipped: Tensor
    blank: Tensor
    """1 for the samples that lie on a clipping bound, and for those amid equal ones."""


def sense(
    derivative: Derivative, plane: Tensor, denoised: Tensor, noise: Profile, probes: int = 1
) -> Sensitivity:
    plane, denoised = tf.convert_to_tensor(plane), tf.convert_to_tensor(denoised)
    draws = []
    for seed in range(probes):
        direction, dual = noise.draw(plane, seed)
        response = derivative(plane, denoised, direction) / noise.sigma
        direction /= noise.sigma
        draws.append(
            [
                noise.sigma * dual * response,
                direction * response,
                *map(tf.square, (response, direction)),
            ]
        )
    means = [tf.add_n(terms) / probes for terms in zip(*draws, strict=True)]
    return Sensitivity._make(
        [tf.square((denoised - plane) / noise.sigma), *means, *noiseless(plane, noise)]
    )


def noiseless(plane: Tensor, noise: Profile) -> tuple[Tensor, Tensor]:
    """Which samples are clipped, and which are blank."""
    padded = tf.pad(plane, [(0, 2), (0, 2), (0, 0)], constant_values=math.nan)
    same = [
        plane == x for x in (padded[2:, :-2], padded[:-2, 2:], padded[1:-1, 1:-1], padded[2:, 2:])
    ]
    clipped = (plane <= noise.low) | (plane >= noise.high)
    return tf.cast(clipped, tf.float32), tf.cast(same[0] & same[1] & same[2] & same[3], tf.float32)


def smooth(values: Tensor) -> Tensor:
    """About a Gaussian of 4 pixels."""
    return local_mean(tf.cast(values, tf.float32), 4)


def finite_difference(denoiser: Callable[[Tensor], Tensor], step: float = STEP) -> Derivative:
    return lambda plane, denoised, direction: (denoiser(plane + step * direction) - denoised) / step


def probes_for(plane: Array) -> int:
    """One probe is enough for a picture; a thumbnail gets up to 16."""
    return min(math.ceil(PROBED_SAMPLES / np.size(plane)), 16)
