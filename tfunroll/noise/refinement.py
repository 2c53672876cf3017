"""A picture's noise to within a few percent, from what a good denoiser removes.

The best denoiser removes, on average, the power tr (I − J)C, in any part of the picture and in any
band. Scaling C until that holds costs several passes, which is worth it only for training by SURE.
"""

import numpy as np
import scipy.fft

from tfunroll.layers.levels import BAND_SHARES, BANDS, band_limits
from tfunroll.noise.bands import opponent, rgb
from tfunroll.noise.profile import Profile
from tfunroll.noise.removal import Denoiser
from tfunroll.types import Array

STEP = 0.15
"""The finite difference, in σ."""
BIN_PIXELS = 8000
PRIOR = 50
"""The estimate counts as much as this many samples do."""


def refined(denoiser: Denoiser, plane: Array, noise: Profile) -> tuple[Array, Array]:
    """The variance at each sample and the spectrum. The former follows the denoised brightness."""
    denoised, rng = denoiser(plane, noise), np.random.default_rng(0)
    variance, spectrum = np.array(noise.variance(denoised)), np.array(noise.spectrum)
    removed, brightness = opponent(plane - denoised) / noise.sigma, denoised.mean(axis=-1)
    down, across = (
        np.digitize(np.abs(np.fft.fftfreq(side)), band_limits()[1:-1]) for side in plane.shape[:2]
    )
    bands = np.add.outer(BANDS * down, across)
    places = np.quantile(brightness, np.linspace(0, 1, min(brightness.size // BIN_PIXELS, 24) + 2))
    bins = np.digitize(brightness, places[1:-1])
    for _ in range(2):
        shape = np.sqrt(spectrum.reshape(len(spectrum), -1).T[bands])
        signs = _fft(np.sign(rng.standard_normal(plane.shape, np.float32)))
        probe = np.sqrt(variance) * scipy.fft.ifft2(shape * signs, None, (0, 1), "ortho").real
        nudged = denoiser(plane + STEP * noise.sigma * np.asarray(rgb(probe)), noise)
        expected = probe - opponent(nudged - denoised) / (STEP * noise.sigma)
        seen, probe, expected = (x / np.sqrt(variance) for x in (removed, probe, expected))
        by_bin = _ratios(bins, seen**2, probe * expected)
        seen, probe, expected = map(_fft, (seen, probe, expected))
        expected = (probe * expected.conj()).real
        # Where the scene outweighs the noise, a mismatch is more likely the denoiser's fault.
        trust = _ratios(bands, expected, np.abs(probe) ** 2, BANDS**2).clip(max=1) ** 8
        by_band = _ratios(bands, np.abs(seen) ** 2, expected, BANDS**2)
        overall = np.sum(by_band * BAND_SHARES.ravel(), axis=1, keepdims=True)
        by_band = (by_band / overall) ** trust

        centres = np.linspace(0, len(places) - 1, 2 * len(places) - 1)[1::2]
        rank = np.interp(brightness, places, np.arange(len(places)))
        variance *= np.dstack([np.interp(rank, centres, ratios) for ratios in by_bin])
        moved = spectrum * by_band.reshape(spectrum.shape)
        before, after = (np.sum(x * BAND_SHARES, (1, 2), keepdims=True) for x in (spectrum, moved))
        spectrum = np.asarray(moved * before / after, np.float32)
    return variance, spectrum


def _ratios(groups: Array, seen: Array, expected: Array, count: int = 0) -> Array:
    """(channels, groups)."""
    sums = [
        [np.bincount(groups.ravel(), x[..., at].ravel(), count) for at in range(x.shape[-1])]
        for x in (seen, expected)
    ]
    return np.divide(*(np.maximum(sums, 0) + PRIOR)).clip(0.25, 4)


def _fft(plane: Array) -> Array:
    return scipy.fft.fft2(plane, axes=(0, 1), norm="ortho")
