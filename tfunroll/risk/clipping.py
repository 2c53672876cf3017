"""Noise that was cut off at black or white: finding it, and removing the bias that it leaves.

These are TensorFlow functions, so that an exported model treats clipping as the library does.
"""

import math

import tensorflow as tf

from tfunroll.models.tiles import thinned
from tfunroll.types import Tensor

REACH = 2.2
"""Noise is cut off noticeably within this many σ of a bound."""


def clipping_bounds(plane: Tensor) -> tuple[Tensor, Tensor]:
    """The minimum and maximum where values pile up on them, and −∞ and ∞ where they do not.

    Going by the values and not their type also finds clipped floats, and 12 bits stored in 16.
    """
    plane = tf.convert_to_tensor(plane, tf.float32)
    rows = thinned(plane)
    pile = tf.maximum(8.0, 3e-4 * tf.cast(tf.size(rows), tf.float32))

    def bound(extreme: Tensor, otherwise: float) -> Tensor:
        return tf.where(
            tf.math.count_nonzero(rows == extreme, dtype=tf.float32) > pile, extreme, otherwise
        )

    return bound(tf.reduce_min(plane), -math.inf), bound(tf.reduce_max(plane), math.inf)


@tf.function(input_signature=[tf.TensorSpec([None] * 3), *[tf.TensorSpec(())] * 3], autograph=False)
def undo_clipping(denoised: Tensor, sigma: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Solve E clip(x + noise) = denoised for x: clipped noise averages to grey, not to black."""
    estimate = denoised
    for _ in range(2):  # Newton's method, on a nearly straight line
        (lifted, under), (lowered, over) = (
            _overshoot(distance / sigma) for distance in (low - estimate, estimate - high)
        )
        miss = estimate + sigma * (lifted - lowered) - denoised
        estimate = tf.clip_by_value(estimate - miss / tf.maximum(1 - under - over, 0.3), low, high)
    return estimate


def _overshoot(mean: Tensor) -> tuple[Tensor, Tensor]:
    """E max(z, 0) and P(z > 0), for z ~ N(mean, 1)."""
    mean = tf.maximum(mean, -10.0)
    chance = 0.5 * (1 + tf.math.erf(mean / math.sqrt(2)))
    return mean * chance + tf.exp(-0.5 * mean**2) / math.sqrt(2 * math.pi), chance
