"""The noise of a blurred or shrunken picture.

The levels are TensorFlow functions, so that an exported model estimates σ as the library does.
"""

import math
from dataclasses import replace

import tensorflow as tf

from tfunroll.operators import CircularBlur
from tfunroll.operators.spectrum import Spectrum
from tfunroll.risk.blocks import Blocks, cut_blocks, flattest, white_sigma
from tfunroll.risk.noise import WhiteNoise
from tfunroll.risk.noise_estimation import (
    AMBIGUOUS,
    FEW_BLOCKS,
    estimate_noise,
)
from tfunroll.types import Array, Tensor

CROP = 512
BINS = 40
SIGNAL_MARGIN = 3
"""A scene's spectrum stays below this many times the power law fitted to it."""

NOT_WHITE = "the noise is not white: it is correlated as after JPEG compression, or uneven"
NO_NOISE = "no white noise stands out from the picture's own detail"


def noise_after_blur(plane: Array, kernel: Array) -> WhiteNoise:
    white = estimate_noise(plane, "white")
    assert isinstance(white, WhiteNoise)
    sigma = float(sigma_after_blur(plane, kernel, white.sigma))
    if sigma > 1.01 * white.sigma:
        return replace(white, sigma=sigma, doubt=NOT_WHITE)
    # Any blurred scene tilts the spectrum, so a slight tilt says nothing about the noise.
    return replace(white, doubt=None) if white.doubt == AMBIGUOUS else white


def noise_after_shrinking(plane: Array) -> WhiteNoise:
    if not float(sigma_after_shrinking(cut_blocks(plane))):
        return WhiteNoise(0.0, doubt=NO_NOISE)
    white = estimate_noise(plane, "white")
    assert isinstance(white, WhiteNoise)
    return white


def sigma_after_blur(plane: Tensor, kernel: Tensor, white: Tensor) -> Tensor:
    """`white`, unless far more power is left at frequencies where the blur has removed the scene.

    Compression and demosaicing empty the highest frequencies, where white noise is measured, and
    leave their errors in the middle ones, which deblurring amplifies most.
    """
    plane = tf.convert_to_tensor(plane, tf.float32)
    sides = tf.minimum(tf.shape(plane)[:2], CROP)
    corner = (tf.shape(plane)[:2] - sides) // 2
    crop = tf.slice(plane, tf.concat([corner, [0]], 0), tf.concat([sides, [-1]], 0))
    luma = tf.reduce_sum(crop, axis=-1) / math.sqrt(plane.shape[-1])
    luma -= tf.reduce_mean(luma)
    scale = tf.reduce_max(tf.abs(luma))
    window = tf.signal.hann_window(sides[0])[:, None] * tf.signal.hann_window(sides[1])
    windowed = tf.math.divide_no_nan(luma * window, scale * tf.norm(window))[None, ..., None]

    power = Spectrum.of(windowed).power[0, 0]
    gain = CircularBlur(kernel).response(windowed).power[0, 0]
    # The window blurs the spectrum, which fills in the kernel's zeros.
    gain = tf.nn.avg_pool2d(gain[None, ..., None], 3, 1, "SAME")[0, ..., 0]
    across = tf.range(sides[1] // 2 + 1) / sides[1]
    down = tf.minimum(tf.range(sides[0]), tf.range(sides[0], 0, -1)) / sides[0]
    squared = tf.cast(across[:, None] ** 2 + down**2, tf.float32) + 1e-9

    signal = tf.reshape(gain * _scene_spectrum(power, gain, squared), [-1])
    count = tf.size(signal) // BINS
    bins = tf.reshape(tf.argsort(signal)[: count * BINS], (BINS, count))
    # The median ignores the peaks of periodic patterns; an exponential's is ln 2 times its mean.
    ranked = tf.sort(tf.gather(tf.reshape(power, [-1]), bins))
    median = tf.reduce_mean(ranked[:, count // 2 : count // 2 + 1], axis=1) / math.log(2)
    excess = median - SIGNAL_MARGIN * tf.reduce_mean(tf.gather(signal, bins), axis=1)
    loudest = scale * tf.sqrt(tf.maximum(tf.reduce_max(excess), 0))
    chance = 1.1 + 3 / tf.sqrt(tf.cast(count, tf.float32))
    return tf.where(loudest > chance * white, loudest, white)


def _scene_spectrum(power: Tensor, gain: Tensor, squared: Tensor) -> Tensor:
    """A power of the squared frequency, fitted where the blur lets the scene through.

    It falls as 1/f² for photographs, and not at all for stars or beads.
    """
    fitted = (squared > 0.02**2) & (squared < 0.15**2) & (gain > 0.02)
    power, gain, logs = power[fitted], gain[fitted], tf.math.log(squared[fitted])

    def centre(weights: Tensor) -> Tensor:
        return tf.reduce_sum(weights * logs) / tf.reduce_sum(weights)

    # The exponent at which the law puts its weight as low in frequency as the picture does.
    exponents = tf.linspace(0.0, 1.1, 12)
    centres = tf.stack([centre(gain * tf.exp(-each * logs)) for each in tf.unstack(exponents)])
    exponent = exponents[tf.maximum(tf.math.count_nonzero(centres > centre(power)) - 2, 0)]
    return tf.reduce_sum(power * tf.exp(exponent * logs)) / tf.reduce_sum(gain) / squared**exponent


def sigma_after_shrinking(blocks: Blocks) -> Tensor:
    """The level of white noise if it is plain to see, and otherwise 0.

    Shrinking packs detail into every block, and smoothing that away would cost more than it gains.
    """
    chosen = flattest(blocks)
    low, high = (tf.reduce_mean(band[chosen]) for band in (blocks.low, blocks.high))
    plain = (low < 2.5 * high) & (tf.math.count_nonzero(blocks.usable) >= FEW_BLOCKS)
    return tf.where(plain, white_sigma(blocks), 0.0)
