"""What training by SURE must know of a picture's noise, from what a good denoiser removes.

The best denoiser removes, on average, the power tr (I − J)C, at any brightness and in any band.
Scaling C until that holds gives it to a percent or two, at the cost of several passes.
"""

import itertools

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
PRIOR = 10
"""The estimate counts as much as this many samples do."""
KINKS = -np.inf, -2, -1.3, -0.8, -0.3, 0.3, 1, 1.8, 3, 4.5, np.inf


def refined(denoiser: Denoiser, plane: Array, noise: Profile) -> tuple[Array, Array]:
    """The variance that a probe needs at each sample, and its spectrum."""
    denoised, rng = denoiser(plane, noise), np.random.default_rng(0)
    variance, spectrum = np.array(noise.variance(denoised)), np.array(noise.spectrum)
    removed, bins = opponent(plane - denoised) / noise.sigma, _Bins(denoised.mean(axis=-1))
    down, across = (
        np.digitize(np.abs(np.fft.fftfreq(side)), band_limits()[1:-1]) for side in plane.shape[:2]
    )
    bands = np.add.outer(BANDS * down, across)
    for _ in range(2):
        shape = np.sqrt(spectrum.reshape(len(spectrum), -1).T[bands])
        signs = _fft(np.sign(rng.standard_normal(plane.shape, np.float32)))
        probe = scipy.fft.ifft2(shape * signs, axes=(0, 1), norm="ortho").real
        scale = STEP * noise.sigma * np.sqrt(variance)
        nudged = denoiser(plane + np.asarray(rgb(scale * probe)), noise)
        expected, seen = probe - opponent(nudged - denoised) / scale, removed / np.sqrt(variance)
        variance *= bins.ratio(seen**2, probe * expected)
        spectrum = _reshaped(spectrum, bands, *map(_fft, (seen, probe, expected)))
    # Where much of the input is kept, what is removed has the tails of the scene.
    trust = np.clip(1 - ((1 - bins.ratio(probe * expected, probe**2)) / 0.4) ** 2, 0, 1)
    kernel = 1 + trust * (_stein_kernel(removed / np.sqrt(variance), bins) - 1)
    return np.asarray(variance * kernel.clip(0.02), np.float32), spectrum


class _Bins:
    """Of brightness, with equally many pixels in each."""

    def __init__(self, brightness: Array) -> None:
        count = min(brightness.size // BIN_PIXELS, 24) + 1
        edges = np.quantile(brightness, np.linspace(0, 1, count + 1))
        self.numbers = np.digitize(brightness, edges[1:-1])
        self.places = np.interp(brightness, edges, np.arange(count + 1) - 0.5)

    def ratio(self, above: Array, below: Array, prior: float = 1) -> Array:
        """At each sample, that of the sums over the samples about as bright."""
        ratios = _ratios(self.numbers, above, below, prior)
        return np.dstack([np.interp(self.places, np.arange(len(x)), x) for x in ratios])


def _stein_kernel(noise: Array, bins: _Bins) -> Array:
    """τ(n), for which E n·f(n) = E τ(n)·f′(n) if f is linear between `KINKS`. A Gaussian's is 1.

    Photons are skewed. Without it, a network learns to follow their long tail for free.
    """
    ones, kernel = np.ones_like(noise), np.zeros_like(noise)
    noise = noise - bins.ratio(noise, ones, 0)
    noise /= np.sqrt(bins.ratio(noise**2, ones))
    for low, high in itertools.pairwise(KINKS):
        within = (low <= noise) & (noise < high)
        ramp = noise.clip(low, high) - np.clip(0, low, high)
        kernel += within * bins.ratio(noise * ramp, within)
    return kernel


def _reshaped(spectrum: Array, bands: Array, seen: Array, probe: Array, expected: Array) -> Array:
    """With the same power. The last three are Fourier transforms."""
    expected = (probe * expected.conj()).real
    ratios = _ratios(bands, np.abs(seen) ** 2, expected, count=BANDS**2).reshape(spectrum.shape)
    # Where the scene outweighs the noise, a mismatch is more likely the denoiser's fault.
    trust = _ratios(bands, expected, np.abs(probe) ** 2, count=BANDS**2).reshape(spectrum.shape)
    moved = spectrum * (ratios / _power(ratios)).clip(0.25, 4) ** (trust.clip(0, 1) ** 8)
    return np.asarray(moved * _power(spectrum) / _power(moved), np.float32)


def _ratios(groups: Array, above: Array, below: Array, prior: float = 1, count: int = 0) -> Array:
    """(channels, groups)."""
    above, below = (
        np.array([np.bincount(groups.ravel(), x.ravel(), count) for x in np.moveaxis(each, -1, 0)])
        for each in (above, below)
    )
    return (above + PRIOR * prior) / (np.maximum(below, 0) + PRIOR)


def _power(spectrum: Array) -> Array:
    return np.sum(spectrum * BAND_SHARES, axis=(1, 2), keepdims=True)


def _fft(plane: Array) -> Array:
    return scipy.fft.fft2(plane, axes=(0, 1), norm="ortho")
