"""Mending what a deblurred picture shows to be amiss. Python and the export share these graphs."""

import tensorflow as tf

from tfunroll.models.graphs import per_channel_count
from tfunroll.models.presets import FAINTEST_NOISE
from tfunroll.models.unrolled import contrast_of
from tfunroll.types import Tensor

FITTING = 1.05
"""The residual that a right kernel leaves at most, in σ."""
WORTH_A_PASS = 1.3


@per_channel_count
def revised_sigma(measured: Tensor, predicted: Tensor, sigma: Tensor) -> Tensor:
    """σ, raised if the residual is more than noise.

    A wrong kernel and compression leave their errors at middle frequencies, which a right kernel
    explains well. Means of magnitudes keep a few blown lights from deciding.
    """
    residual = (measured - predicted)[None]
    middle = 3 * (_local_mean(residual, 3) - _local_mean(residual, 9))
    left = 1.25 * tf.maximum(*(tf.reduce_mean(tf.abs(x)) for x in (residual, middle)))
    used = tf.maximum(sigma, FAINTEST_NOISE * contrast_of(measured[None])[0])
    raised = used + 5 * (left - FITTING * used)
    return tf.where(raised > WORTH_A_PASS * used, raised, sigma)


@per_channel_count
def non_negative(image: Tensor) -> Tensor:
    """Light is conserved: what lies below zero is taken from what shines nearby."""
    light, debt = tf.nn.relu(image[None]), tf.nn.relu(-image[None])
    owed = _local_mean(tf.math.divide_no_nan(debt, _local_mean(light, 11)), 11)
    return (light * tf.nn.relu(1 - owed))[0]


def _local_mean(images: Tensor, side: int) -> Tensor:
    for window in (side, 1), (1, side):
        images = tf.nn.avg_pool2d(images, window, 1, "SAME")
    return images
