"""The white noise that stands in for a picture's own, where a network knows no other kind."""

from dataclasses import replace

import numpy as np
import tensorflow as tf

from tfunroll.layers.levels import BAND_SHARES, BANDS
from tfunroll.models.graphs import per_channel_count
from tfunroll.noise.description import WhiteNoise
from tfunroll.noise.estimation import noise_of, profiler, sample
from tfunroll.noise.profile import Profile
from tfunroll.types import Array, Tensor

NOT_WHITE = "the noise is not white: it is correlated as after JPEG compression, or uneven"
NO_NOISE = "no noise stands out from the picture's own detail"

_MIDDLE = BAND_SHARES * np.isin(np.maximum.outer(range(BANDS), range(BANDS)), (3, 4, 5))


def equivalent_sigma(profile: Profile, blocks: Tensor) -> Tensor:
    """That at the median brightness, and of luma's middle frequencies if they are the louder.

    Compression and demosaicing empty the highest frequencies, and leave their errors below, where
    inverting amplifies them most.
    """
    means = tf.sort(tf.reduce_mean(blocks[:, 7:9, 7:9], axis=(1, 2, 3)))
    typical = profile.variance(tf.fill((1, 1, 1), means[tf.size(means) // 2]))[0, 0, 0]
    return profile.sigma * tf.sqrt(typical * loudness(profile))


def loudness(profile: Profile) -> Tensor:
    """The power of luma's middle frequencies, in σ², and at least 1."""
    return tf.maximum(tf.reduce_sum(profile.spectrum[0] * _MIDDLE) / _MIDDLE.sum(), 1.0)


@per_channel_count
def sigma_in_graph(plane: Tensor) -> Tensor:
    blocks = sample(plane)
    return equivalent_sigma(profiler(plane.shape[-1])(blocks, 0.0, 0.0), blocks)


def equivalent_noise(plane: Array) -> WhiteNoise:
    """A plane that is neither grey nor RGB counts as its channels side by side."""
    plane = plane if plane.shape[-1] in (1, 3) else np.hstack(np.dsplit(plane, plane.shape[-1]))
    found = noise_of(blocks := sample(plane), range(plane.shape[-1]))
    profile = found.profile_for(plane)
    sigma = float(equivalent_sigma(profile, blocks))
    noise = WhiteNoise(sigma, profile=profile, tolerance=found.tolerance)
    if not noise.sigma or noise.tolerance > 0.5:
        return replace(noise, doubt=NO_NOISE)
    return noise if found.kind == "white" else replace(noise, doubt=NOT_WHITE)
