"""How a denoiser's output follows the noise in its input, measured with probes shaped like it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfunroll.models.graphs import any_size, per_channel_count
from tfunroll.noise.pooling import local_mean
from tfunroll.noise.profile import Profile, unpacked
from tfunroll.types import Array, Tensor

Derivative = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Maps a plane, its result and a direction b to Jb or Jᵀb, which have the same traces."""

STEP = 0.05
"""The finite difference, in σ: small for the network, and large beside bfloat16's rounding."""
PROBED_SAMPLES = 1 << 14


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
    local: Tensor
    peaked: Tensor
    """The posterior variance near each sample, and its square."""
    imbalance: Tensor
    """How far what is removed and what remains fall short of the noise nearby, or exceed it."""
    detail: Tensor
    """How much the result varies from pixel to pixel, beside the noise nearby."""
    clipped: Tensor
    blank: Tensor
    """1 for the samples that lie on a clipping bound, and for those amid equal ones."""


def sense(
    derivative: Derivative, plane: Tensor, denoised: Tensor, noise: Profile, probes: int = 1
) -> Sensitivity:
    packed, draws = noise.packed(), []
    for seed in range(probes):
        direction, dual = draw_probe(plane, packed, seed)
        response = derivative(plane, denoised, direction)
        draws.append(_products(direction, dual, response, 1 / tf.cast(noise.sigma, "float32")))
    means = [tf.add_n(terms) / probes for terms in zip(*draws, strict=True)]
    return _completed(plane, denoised, packed, *means)


@per_channel_count
def draw_probe(plane: Tensor, packed: Tensor, seed: Tensor) -> list[Tensor]:
    draws = unpacked(packed, plane.shape[-1]).draw(plane, seed)
    return [tf.ensure_shape(each, plane.shape) for each in draws]


@any_size
def _products(direction: Tensor, dual: Tensor, response: Tensor, scale: Tensor) -> list[Tensor]:
    dof, direction, response = dual * response, scale * direction, scale * response
    return [dof, direction * response, tf.square(response), tf.square(direction)]


@per_channel_count
def _completed(plane: Tensor, denoised: Tensor, packed: Tensor, *probed: Tensor) -> Sensitivity:
    noise, (_, covariance, _, power) = unpacked(packed, plane.shape[-1]), probed
    rss, local = tf.square((denoised - plane) / noise.sigma), tf.nn.relu(smooth(covariance))
    luma, nearby, balance = (
        tf.reduce_mean(x, axis=-1, keepdims=True) for x in (denoised, power, rss + covariance)
    )
    nearby, padded = smooth(nearby) + 1e-6, tf.pad(luma, [(0, 1), (0, 1), (0, 0)], "SYMMETRIC")
    slopes = sum(tf.square((x - luma) / noise.sigma) for x in (padded[1:, :-1], padded[:-1, 1:]))
    imbalance, detail = (
        tf.broadcast_to(tf.math.log1p(x), tf.shape(plane))
        for x in (tf.square(smooth(balance) / nearby - 1), slopes / nearby)
    )
    peaked, flags = tf.square(local), noiseless(plane, noise)
    return Sensitivity._make([rss, *probed, local, peaked, imbalance, detail, *flags])


def noiseless(plane: Tensor, noise: Profile) -> tuple[Tensor, Tensor]:
    """Which samples are clipped, and which are blank."""
    padded = tf.pad(plane, [(0, 2), (0, 2), (0, 0)], constant_values=math.nan)
    same = [
        plane == x for x in (padded[2:, :-2], padded[:-2, 2:], padded[1:-1, 1:-1], padded[2:, 2:])
    ]
    clipped = (plane <= noise.low) | (plane >= noise.high)
    return tf.cast(clipped, tf.float32), tf.cast(same[0] & same[1] & same[2] & same[3], tf.float32)


@any_size
def smooth(values: Tensor) -> Tensor:
    """About a Gaussian of 4 pixels."""
    return local_mean(tf.cast(values, tf.float32), 4)


def finite_difference(denoiser: Callable[[Tensor], Tensor], step: float = STEP) -> Derivative:
    return lambda plane, denoised, direction: (denoiser(plane + step * direction) - denoised) / step


def probes_for(plane: Array) -> int:
    """One probe is enough for a picture; a thumbnail gets up to 16."""
    return min(math.ceil(PROBED_SAMPLES / np.size(plane)), 16)
