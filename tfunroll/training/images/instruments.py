"""Learning from clean images, as simulated cameras and microscopes would capture them."""

from dataclasses import dataclass

import numpy as np
import scipy.ndimage
from keras import ops
from numpy.lib.stride_tricks import sliding_window_view

from tfunroll.layers.levels import BAND_SHARES, BANDS, BLOCK
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.noise.bands import FAINTEST_BAND, band_powers, opponent
from tfunroll.simulate.sensors import Capture, random_capture
from tfunroll.training.images.supervised import TYPICAL_SIGMA, Supervised
from tfunroll.types import Array, Example, Tensor

FIELDS = "measurement", "clean", "sigma", "variance", "spectrum", "compression"
WHITE_SHARES = {1: 0.55, 3: 0.2}
"""By channels: how often a patch stays a photograph with white noise."""
EASY_ERROR = 0.08
"""An error below this share of the noise's power is hard to see, and counts for less."""
QUANTILES = np.array([0, 0.08, 0.3, 0.6, 0.85, 0.95, 0.99])


@dataclass(frozen=True)
class Instruments(Supervised):
    """The network is told each patch's true noise, about as roughly as it can be estimated."""

    def example(
        self, patches: Array, rng: np.random.Generator, validating: bool = False
    ) -> Example:
        members = zip(*(_member(patch, rng) for patch in patches), strict=True)
        return {name: np.array(x, np.float32) for name, x in zip(FIELDS, members, strict=True)}

    def loss(self, network: UnrolledNetwork, example: Example, training: bool) -> Tensor:
        # A logarithm weighs a decibel alike for every kind and level of noise.
        noise = ops.mean(ops.square(example["measurement"] - example["clean"]), axis=(1, 2, 3))
        return ops.log(self.squared_error(network, example, training) / noise + EASY_ERROR)


def _member(patch: Array, rng: np.random.Generator) -> tuple[Array | float, ...]:
    flat = np.ones((patch.shape[-1], BANDS, BANDS))
    if rng.random() >= WHITE_SHARES[patch.shape[-1]]:
        capture = random_capture((patch / 255).clip(0, 1), rng)
        if np.std(capture.noisy - capture.mean) > 1e-5:
            sigma, variance, spectrum = _noise_of(capture, rng)
            noisy, clean = 255 * capture.noisy, 255 * capture.mean
            compression = np.clip(capture.compression * rng.normal(1, 0.15), 0, 1)
            return noisy, clean, 255 * sigma, variance, spectrum, compression
    sigma = np.clip(TYPICAL_SIGMA * np.exp(min(np.array([0.5, 0.7]) * rng.normal())), 1, 100)
    noisy = patch + sigma * rng.standard_normal(patch.shape, np.float32)
    return noisy, patch, sigma, np.ones_like(patch), flat, 0


def _noise_of(capture: Capture, rng: np.random.Generator) -> tuple[float, Array, Array]:
    """σ, the variance at each pixel and the spectrum, measured against the truth and disturbed."""
    noise = opponent(capture.noisy - capture.mean)
    channels, power = noise.shape[-1], np.square(noise)
    if capture.white and np.array_equal(capture.mean, capture.truth) and noise.all():
        return capture.white, np.ones_like(noise), np.ones((channels, BANDS, BANDS))
    # A patch's coding error strays from its picture's, which is what an estimate gives.
    doubt = rng.uniform(0.3, 1.3) * (0.2 + 0.3 * capture.compression)

    brightness = capture.mean.mean(axis=-1).ravel()
    order, starts = np.argsort(brightness), np.asarray(QUANTILES * brightness.size, np.int32)
    sizes = np.diff(starts, append=brightness.size)
    places = np.add.reduceat(brightness[order], starts) / sizes
    curves = np.add.reduceat(power.reshape(-1, channels)[order], starts) / sizes[:, None]
    curves *= rng.lognormal(0, doubt / 2, (len(curves), 1))
    seen = scipy.ndimage.uniform_filter(capture.noisy.mean(axis=-1), 3)
    variance = np.dstack([np.interp(seen, places, curve) for curve in curves.T]) + 1e-30
    variance = variance / variance.mean(axis=(0, 1)) + 1e-6

    padded = np.pad(noise, [(0, max(BLOCK - len(noise), 0))] * 2 + [(0, 0)], "reflect")
    blocks = sliding_window_view(padded, (BLOCK, BLOCK), axis=(0, 1))[:: BLOCK // 2, :: BLOCK // 2]
    spectrum = band_powers(blocks).mean(axis=(0, 1))
    # The lowest frequencies hide behind the scene, and are the least certain.
    lowness = np.exp(-np.add.outer(np.arange(BANDS), np.arange(BANDS)) / 4)
    level, tilt = rng.normal(0, doubt / 1.4, (2, channels, 1, 1)) + rng.normal(0, doubt / 1.4)
    spectrum *= np.exp(level + 1.5 * lowness * (tilt - level))
    total = float(np.mean(np.sum(spectrum * BAND_SHARES, axis=(1, 2))))
    return total**0.5, variance, spectrum / total + FAINTEST_BAND
