"""Block spectra, from which noise is measured where the picture is flattest.

Everything here is TensorFlow, so that an exported model estimates σ as the library does.
"""

from typing import NamedTuple

import numpy as np
import scipy.fft
import tensorflow as tf

from tfunroll.layers.filter_bank import mirror
from tfunroll.risk.clipping import REACH, clipping_bounds
from tfunroll.types import Array, Tensor

SIDE = 8
MAX_BLOCKS = 10_000

FREQUENCY = np.add.outer(np.arange(SIDE), np.arange(SIDE)).ravel()
"""The sum of each DCT coefficient's two frequencies, from 0 to 14."""

_COSINES = scipy.fft.dct(np.eye(SIDE), norm="ortho", axis=0)
_TRANSFORM = np.kron(_COSINES, _COSINES).T.astype(np.float32)


def band(lowest: int, highest: int) -> Array:
    """Which of a block's coefficients have a frequency in this range."""
    return np.isin(FREQUENCY, range(lowest, highest + 1))


LOW, HIGH = band(1, 10), band(11, 14)


class Blocks(NamedTuple):
    """Overlapping 8x8 blocks of a plane, scaled so that its values run from 0 to 1."""

    coefficients: Tensor
    """(blocks, channels, 64): the orthonormal DCT, under which white noise keeps its variance."""
    means: Tensor
    low: Tensor
    high: Tensor
    """(blocks, channels): each one's mean, and its mean square in the LOW and HIGH bands."""
    blank: Tensor
    """(blocks,): those with no noise at all, such as borders and blown highlights."""
    usable: Tensor
    """(blocks,): those that have noise, preferably none of it clipped. There is at least one."""
    origin: Tensor
    span: Tensor
    """The plane's minimum, and its maximum less that."""


def cut_blocks(plane: Tensor) -> Blocks:
    """At most MAX_BLOCKS blocks, spread evenly over a (height, width, channels) plane."""
    plane = tf.convert_to_tensor(plane, tf.float32)
    origin = tf.reduce_min(plane)
    span = tf.reduce_max(plane) - origin
    pixels = _windows(plane)
    blank = tf.reduce_mean(tf.cast(pixels[..., 1:] == pixels[..., :-1], tf.float32), (1, 2)) > 0.8
    coefficients = tf.tensordot(tf.math.divide_no_nan(pixels - origin, span), _TRANSFORM, 1)
    averages = np.stack([LOW / LOW.sum(), HIGH / HIGH.sum()], axis=-1).astype(np.float32)
    low, high = tf.unstack(tf.tensordot(tf.square(coefficients), averages, 1), axis=-1)
    means = coefficients[..., 0] / SIDE

    noisy = ~blank | tf.reduce_all(blank)
    sigma = tf.sqrt(_quantile(tf.reduce_mean(high, -1)[noisy], 0.5))
    floor, ceiling = (
        tf.math.divide_no_nan(bound - origin, span) for bound in clipping_bounds(plane)
    )
    room = tf.reduce_min(tf.minimum(means - floor, ceiling - means), axis=-1)
    usable = noisy & (room >= tf.minimum(REACH * sigma, _quantile(room[noisy], 0.9)))
    return Blocks(coefficients, means, low, high, blank, usable, origin, span)


def flattest(blocks: Blocks) -> Tensor:
    """(blocks,): those whose low frequencies hold little but noise.

    Choosing by one band and measuring in another leaves the measurement unbiased, where choosing
    the quietest blocks outright would not.
    """
    low, high = tf.reduce_mean(blocks.low, -1), tf.reduce_mean(blocks.high, -1)
    candidates = low[blocks.usable]
    few = _quantile(candidates, tf.maximum(0.02, 100 / tf.cast(tf.size(candidates), tf.float32)))
    variance = tf.reduce_mean(high[blocks.usable & (low <= few)])
    return blocks.usable & (low <= tf.maximum(few, 1.1 * variance))


def white_sigma(blocks: Blocks) -> Tensor:
    """The standard deviation of white noise, in the plane's units."""
    chosen = flattest(blocks)
    low, high = tf.reduce_mean(blocks.low[chosen]), tf.reduce_mean(blocks.high[chosen])
    # Mostly blank, and structured wherever it is not: a drawing or a screenshot has no noise.
    drawing = (tf.reduce_mean(tf.cast(blocks.blank, tf.float32)) > 0.5) & (low > 1.3 * high)
    return tf.where(drawing, 0.0, blocks.span * tf.sqrt(high))


def _windows(plane: Tensor) -> Tensor:
    """(blocks, channels, 64) pixels."""
    size = tf.cast(tf.shape(plane)[:2], tf.float32)
    # An odd stride keeps the blocks off a JPEG's own grid.
    stride = 2 * tf.cast(tf.sqrt(size[0] * size[1] / MAX_BLOCKS) / 2 + 0.5, tf.int32) + 1
    positions = []
    for length in tf.unstack(tf.shape(plane)[:2]):
        padded = mirror(tf.range(length)[None, :, None], (0, tf.maximum(SIDE - length, 0)), (0, 0))
        positions.append(tf.signal.frame(padded[0, :, 0], SIDE, tf.maximum(stride, 3)))
    pixels = tf.gather(tf.gather(plane, positions[0]), positions[1], axis=2)
    return tf.reshape(tf.transpose(pixels, (0, 2, 4, 1, 3)), (-1, plane.shape[-1], SIDE**2))


def _quantile(values: Tensor, share: Tensor) -> Tensor:
    rank = tf.minimum(share, 1.0) * tf.cast(tf.size(values) - 1, tf.float32)
    return tf.raw_ops.NthElement(input=values, n=tf.cast(rank, tf.int32))
