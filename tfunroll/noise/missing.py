"""Samples that hold no measurement: NaN, infinities, and codes such as −9999."""

import tensorflow as tf

from tfunroll.models.graphs import any_size
from tfunroll.models.tiles import thinned
from tfunroll.noise.pooling import local_mean
from tfunroll.planes import LARGEST
from tfunroll.types import Tensor


@any_size
def measured(plane: Tensor) -> Tensor:
    """Which samples of a float32 (height, width, channels) plane are data."""
    valid = tf.abs(plane) < LARGEST
    ends = tf.cond(
        tf.reduce_all(valid),
        lambda: (tf.reduce_min(plane), tf.reduce_max(plane)),
        lambda: (
            tf.reduce_min(tf.where(valid, plane, LARGEST)),
            tf.reduce_max(tf.where(valid, plane, -LARGEST)),
        ),
    )
    rows = thinned(plane)
    low = tf.where(_is_code(-rows, -ends[0], -ends[1], ends[0] < 0), ends[0], -LARGEST)
    high = tf.where(_is_code(rows, ends[1], ends[0], False), ends[1], LARGEST)
    return (plane > low) & (plane < high)


@any_size
def filled(plane: Tensor, valid: Tensor) -> Tensor:
    """With each gap given the mean of the nearest data, so that it leaves no edge."""
    weights, values = tf.cast(valid, tf.float32), tf.where(valid, plane, 0)
    guess = tf.math.divide_no_nan(*(tf.reduce_sum(x, (0, 1)) for x in (values, weights)))
    for stride in (8, 1):
        total, weight = (local_mean(x, stride) for x in (values, weights))
        guess = tf.where(weight > 1e-3, total / tf.maximum(weight, 1e-3), guess)
    return tf.where(valid, plane, guess)


def _is_code(rows: Tensor, top: Tensor, bottom: Tensor, may_be_scattered: Tensor) -> Tensor:
    """Whether the highest value stands apart from finely graded data, and covers areas.

    Scattered, it would be hot pixels; but no sensor gives a far negative value.
    """

    def below(limit: Tensor) -> Tensor:
        return tf.reduce_max(tf.where(rows < limit, rows, -LARGEST))

    second = below(top)
    lowest_step = tf.reduce_min(tf.where(rows > bottom, rows, LARGEST)) - bottom
    gap, spacing = top - second, tf.minimum(second - below(second), lowest_step)
    apart = (gap > 0.25 * (second - bottom)) & (gap > 20 * spacing) & (second > bottom)
    marked = rows == top
    count, pairs = map(tf.math.count_nonzero, (marked, marked[:, 1:] & marked[:, :-1]))
    return apart & ((2 * pairs > count) | may_be_scattered)
