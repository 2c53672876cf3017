"""Signs that noise is not white, in TensorFlow, so that an exported model sees them too."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfunroll.risk.blocks import HIGH, Blocks, band
from tfunroll.types import Array, Tensor

FEW_BLOCKS = 50
SUSPICIOUS_TILT = 1.9


class FlatSpectrum(NamedTuple):
    covariance: Tensor
    """(64, channels, channels): at each frequency, in the flattest blocks."""
    rise: Tensor
    """How much more power the next flattest have: 1 if all is noise, since noise is a floor."""

    @property
    def power(self) -> Tensor:
        return tf.linalg.trace(self.covariance) + 1e-20

    def ratio(self, first: Array, second: Array) -> Tensor:
        return tf.reduce_mean(self.power[first]) / tf.reduce_mean(self.power[second])

    @property
    def tilt(self) -> Tensor:
        """1 for white noise. Correlation raises it, and so does texture."""
        return self.ratio(band(4, 6), band(10, 14))

    @property
    def striped(self) -> Tensor:
        """Whole rows or columns share noise, which lands on one edge of a block's spectrum."""
        grid = tf.reshape(self.power, (8, 8))
        edges, inner = (tf.reduce_mean([grid[3:, at], grid[at, 3:]], axis=1) for at in (0, 1))
        return tf.reduce_max(edges) > 1.7 * tf.maximum(tf.reduce_max(inner), tf.reduce_min(edges))


def flat_spectrum(blocks: Blocks) -> FlatSpectrum:
    """Noise that is not white has no band to spare for choosing blocks, so half of the coefficients
    choose and the other half measure, and then they swap."""
    coefficients = tf.boolean_mask(blocks.coefficients, blocks.usable)
    energies = tf.reduce_sum(tf.square(coefficients), axis=1)
    ends = tf.maximum(
        tf.shape(energies)[0] // [20, 7, 3], FEW_BLOCKS // 5 * np.arange(2, 5, dtype="int32")
    )
    rows, columns = np.divmod(np.arange(64), 8)
    half = (rows + (columns + 1) // 2) % 2 == 0
    covariance, powers = 0.0, 0.0
    for measured in (half, ~half):
        bands = np.array([band(1, 8) & ~measured, band(2, 8) & measured], np.float32)
        choosing, measuring = tf.unstack(tf.matmul(bands, energies, transpose_b=True))
        ranked = tf.argsort(choosing)
        flat = tf.gather(coefficients, ranked[: ends[0]]) * measured.astype(np.float32)
        covariance += tf.reduce_mean(flat[:, :, None] * flat[:, None], axis=0)
        means = tf.gather(measuring, ranked) / bands[1].sum()
        tiers = tf.stack([0, *tf.unstack(ends)])
        powers += tf.stack([tf.reduce_mean(means[tiers[at] : tiers[at + 1]]) for at in range(3)])
    _, second, third = tf.unstack(powers / tf.maximum(tf.gather(powers, 0), 1e-20))
    return FlatSpectrum(tf.transpose(covariance), tf.maximum(second * tf.sqrt(third), 1.0))


def is_uneven(blocks: Blocks, variance: Tensor) -> Tensor:
    """Louder regions and hot pixels show as blocks that are too strong, yet as flat as noise."""
    expected = tf.cast(variance / blocks.span**2, tf.float32)
    low, high = (
        tf.reduce_mean(each / expected, -1)[blocks.usable] for each in (blocks.low, blocks.high)
    )
    loud = (tf.minimum(low, high) > 2) & (low < 1.5 * high)
    return tf.reduce_mean(tf.where(loud, high - 1, 0)) > 0.1


def channel_covariance(flat: Tensor) -> tuple[Tensor, Tensor]:
    """That of the noise in flat blocks' coefficients, and whether it is unlike the identity."""
    finest = tf.reshape(
        tf.transpose(tf.boolean_mask(flat, HIGH, axis=2), (0, 2, 1)), (-1, flat.shape[1])
    )
    count = tf.cast(tf.shape(finest)[0], tf.float32)
    covariance = tf.matmul(finest, finest, transpose_a=True) / count
    covariance = tf.math.divide_no_nan(covariance, tf.reduce_mean(tf.square(finest)))
    variances = tf.linalg.eigvalsh(covariance)
    return covariance, variances[-1] > (1.4 + 8 / tf.sqrt(count)) * variances[0]


def sigma_tolerance(flat: Tensor) -> Tensor:
    """The share by which chance may move the σ of these flat blocks' coefficients."""
    # A flat block has 10 HIGH coefficients, and overlaps its neighbours.
    return 0.005 + 3 / tf.sqrt(12 * tf.cast(tf.size(flat) // 64, tf.float32))


def bears_out(sigma: Tensor, found: Tensor, tolerance: Tensor, tilt: Tensor) -> Tensor:
    """Whether the σ that was found agrees with a given one. Texture raises it, and the tilt too."""
    excess, texture = found / sigma - 1, 0.01 + 0.3 * tf.nn.relu(tilt - 1)
    return (-tolerance < excess) & (excess < tolerance + texture)
