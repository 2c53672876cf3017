"""Noise that was cut off at black or white: finding it, and removing the bias that it leaves."""

import math

import tensorflow as tf

from tfunroll.types import Tensor


def clipping_bounds(samples: Tensor) -> tuple[Tensor, Tensor]:
    """The minimum and maximum where values pile up on them, and −∞ and ∞ where they do not.

    Going by the values and not their type also finds clipped floats, and 12 bits stored in 16.
    """
    samples = tf.convert_to_tensor(samples, tf.float32)
    pile = tf.maximum(8.0, 3e-4 * tf.cast(tf.size(samples), tf.float32))

    def bound(extreme: Tensor, otherwise: float) -> Tensor:
        count = tf.math.count_nonzero(samples == extreme, dtype=tf.float32)
        return tf.where(count > pile, extreme, otherwise)

    return bound(tf.reduce_min(samples), -math.inf), bound(tf.reduce_max(samples), math.inf)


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


def clipped_mean(values: Tensor, sigma: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """E clip(values + noise), which `undo_clipping` inverts."""
    lifted, lowered = (_overshoot(gap / sigma)[0] for gap in (low - values, values - high))
    return values + sigma * (lifted - lowered)


def lost_at_top(denoised: Tensor, deviation: Tensor, high: Tensor) -> Tensor:
    """How far clipping has lowered the mean, given the `deviation` of the noise that it left.

    A Gaussian that is cut in half lies 0.683 of its new deviation below the cut. The exponential
    follows the exact law to within 0.02 of that deviation.
    """
    depth = (high - denoised) / deviation
    return 0.683 * deviation * tf.exp(-3.55 * tf.nn.relu(depth - 0.683))


def _overshoot(mean: Tensor) -> tuple[Tensor, Tensor]:
    """E max(z, 0) and P(z > 0), for z ~ N(mean, 1)."""
    mean = tf.maximum(mean, -10.0)
    chance = 0.5 * (1 + tf.math.erf(mean / math.sqrt(2)))
    return mean * chance + tf.exp(-0.5 * mean**2) / math.sqrt(2 * math.pi), chance
