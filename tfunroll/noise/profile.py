"""The noise model as tensors, which Python and exported graphs compute with alike."""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfunroll.layers.levels import BAND_SHARES, BANDS, Levels, band_limits
from tfunroll.noise.bands import rgb
from tfunroll.noise.estimator import Verdicts
from tfunroll.noise.survey import KNOTS, brightness_of, ramps
from tfunroll.types import Tensor

PERIOD = 256
"""Draws of noise repeat after this many pixels, which is farther than a denoiser sees."""
FAINTEST_VARIANCE = 1e-6


class Profile(NamedTuple):
    """A sample's noise has the power σ² · curve(brightness) · spectrum(frequency).

    In colour, there is a curve and a spectrum for luma and for each chroma.
    """

    sigma: Tensor
    darkest: Tensor
    span: Tensor
    """The range of brightness over which the curve's knots are spread."""
    curve: Tensor
    """(channels, knots), with a mean of 1 over the picture."""
    spectrum: Tensor
    """(channels, BANDS, BANDS)."""
    low: Tensor
    high: Tensor
    """The values at which the picture was clipped, or infinite."""
    verdicts: Verdicts
    """With probabilities in place of logits."""

    @property
    def powers(self) -> Tensor:
        """(channels,): the mean variance, in σ². It is below 1 for white noise that was clipped."""
        return tf.reduce_sum(self.spectrum * BAND_SHARES, axis=(1, 2))

    @property
    def tolerance(self) -> Tensor:
        """The share by which σ may be off."""
        return 0.01 + 1.5 * tf.exp(self.verdicts.doubt)

    def variance(self, plane: Tensor) -> Tensor:
        """The curve at each sample of a noisy (height, width, channels) plane."""
        return variance_of((plane[None] - self.darkest) / self.span, self.curve[None])[0]

    def levels(self, plane: Tensor) -> Levels:
        fields = self.variance(plane), self.spectrum, self.verdicts.compression
        return Levels(*(tf.expand_dims(field, 0) for field in fields))

    def draw(self, plane: Tensor, seed: Tensor) -> tuple[Tensor, Tensor]:
        """C^½·b and C^−½·b, for random signs b and the covariance C of the plane's noise."""
        height, width, channels = tf.shape(plane)[0], tf.shape(plane)[1], plane.shape[-1]
        signs = tf.sign(
            tf.random.stateless_uniform((1, PERIOD, PERIOD, channels), (seed, 1), -1, 1)
        )
        deviation = self.sigma * tf.sqrt(self.variance(plane))
        copies = (height - 1) // PERIOD + 1, (width - 1) // PERIOD + 1, 1

        def covering(spectrum: Tensor) -> Tensor:
            tile = coloured(signs, spectrum[None])[0, :height, :width]
            return tf.tile(tile, copies)[:height, :width]

        return rgb(covering(self.spectrum) * deviation), rgb(
            covering(1 / self.spectrum) / deviation
        )

    def packed(self) -> Tensor:
        """As a vector of finite numbers, which any protocol can carry."""
        fields = tf.nest.flatten(self)
        xp = tf.experimental.numpy if any(map(tf.is_tensor, fields)) else np
        flat = xp.concatenate([xp.asarray(xp.reshape(x, [-1]), "float32") for x in fields])
        return xp.clip(flat, tf.float32.min, tf.float32.max)


def variance_of(images: Tensor, curves: Tensor) -> Tensor:
    """For a batch in shares of each one's range, and (batch, channels, knots)."""
    below, rises = ramps(brightness_of(images)), curves[..., 1:] - curves[..., :-1]
    variance = curves[:, None, None, :, 0] + tf.einsum("bijk,bck->bijc", below, rises)
    return tf.maximum(variance, FAINTEST_VARIANCE)


def unpacked(vector: Tensor, channels: int) -> Profile:
    template = white_profile(1.0, channels)
    shapes = [np.shape(field) for field in tf.nest.flatten(template)]
    sizes = list(map(math.prod, shapes))
    fields = map(tf.reshape, tf.split(vector[: sum(sizes)], sizes), shapes)
    return tf.nest.pack_sequence_as(template, list(fields))


def white_profile(
    sigma: Tensor, channels: int, low: Tensor = -math.inf, high: Tensor = math.inf
) -> Profile:
    """Noise that is known to be white."""
    verdicts = Verdicts(*np.zeros(len(Verdicts._fields)))._replace(white=1, doubt=-9, bias=-9)
    shape = np.ones((channels, len(KNOTS))), np.ones((channels, BANDS, BANDS))
    profile = Profile(sigma, 0, 1, *shape, low, high, verdicts)
    return tf.nest.map_structure(lambda x: x if tf.is_tensor(x) else np.float32(x), profile)


def coloured(white: Tensor, spectrum: Tensor) -> Tensor:
    """A batch of squares of white noise, each given its (channels, BANDS, BANDS) spectrum."""
    side = white.shape[1]
    bands = np.digitize(np.abs(np.fft.fftfreq(side)), band_limits()[1:-1])
    power = tf.gather(tf.gather(spectrum, bands, axis=2), bands[: side // 2 + 1], axis=3)
    shaped = tf.signal.rfft2d(tf.transpose(white, (0, 3, 1, 2))) * tf.cast(power**0.5, "complex64")
    return tf.transpose(tf.signal.irfft2d(shaped, (side, side)), (0, 2, 3, 1))
