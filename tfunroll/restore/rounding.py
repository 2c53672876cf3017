"""Rounding that conserves light."""

import numpy as np
import tensorflow as tf

from tfunroll.models.graphs import any_size
from tfunroll.types import Tensor

CELL = 16
_PLASTIC = 1.324717957244746
_THRESHOLDS = np.asarray(
    np.add.outer(np.arange(256) / _PLASTIC, np.arange(256) / _PLASTIC**2)[..., None] % 1, np.float32
)
"""A pattern in which any patch holds all values from 0 to 1 about evenly."""


@any_size
def conserving_round(values: Tensor) -> Tensor:
    """Round (height, width, channels), so that each 16x16 cell keeps its sum on average.

    Plain rounding would erase a background of 0.3. Only as many samples as make up a cell's loss
    go to their second nearest integer, and in an ordinary picture that is one in seventy.
    """
    height, width = tf.unstack(tf.shape(values)[:2])
    nearest = tf.round(values)
    rest = tf.pad(values - nearest, [(0, -height % CELL), (0, -width % CELL), (0, 0)])
    up, down = (tf.nn.avg_pool2d(tf.nn.relu(x)[None], CELL, CELL, "VALID") for x in (rest, -rest))
    share = tf.math.divide_no_nan(up - down, tf.maximum(up, down))[0]
    share = tf.repeat(tf.repeat(share, CELL, axis=0), CELL, axis=1)
    thresholds = tf.tile(_THRESHOLDS, (height // 256 + 1, width // 256 + 1, 1))[:height, :width]
    moved = (share * rest)[:height, :width] > thresholds
    return nearest + tf.where(moved, tf.sign(rest[:height, :width]), 0)


def whole_change(change: Tensor) -> Tensor:
    """A change to integers. If it is nowhere half a step, the picture stays exactly as it was."""
    return tf.where(tf.reduce_max(tf.abs(change)) > 0.5, conserving_round(change), 0)
