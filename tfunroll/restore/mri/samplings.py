"""Where k-space was sampled, and the transforms between images and those samples, in NumPy."""

import functools
import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import scipy.fft

from tfunroll.io.extra import library
from tfunroll.io.mri import to_images, to_kspace
from tfunroll.restore.mri.slices import resized
from tfunroll.simulate.scanner import complex_noise
from tfunroll.types import Array

Sides = tuple[int, int]

DENSITY_ITERATIONS = 6


class Sampling(ABC):
    """Images are (coils, rows, columns), and their samples (coils, count)."""

    shape: Sides
    positions: Array
    """(count, 2), in cycles a pixel."""
    weights: Array
    """The area that each sample stands for, in cells of the grid. It is at most about 1."""
    readouts: Array
    """A label for each sample. Those with the same label are held out together."""

    @abstractmethod
    def forward(self, images: Array) -> Array:
        """The centred orthonormal Fourier transform at the positions."""

    @abstractmethod
    def gridded(self, samples: Array) -> Array:
        """The zero-filled images: the adjoint, of the weighted samples."""

    @property
    @abstractmethod
    def response(self) -> Array:
        """The spectrum of the convolution `gridded(forward(images))`, with DC first."""

    @abstractmethod
    def subset(self, kept: Array) -> "Sampling":
        """Of the samples for which `kept` is true."""

    @abstractmethod
    def centre(self, sides: Sides) -> tuple["Sampling", Array]:
        """For a coarser grid over the same field of view, and which samples fall within it."""

    @functools.cached_property
    def radii(self) -> Array:
        return np.hypot(*self.positions.T)

    @property
    def gain(self) -> float:
        """The largest eigenvalue of `normal`."""
        return 1.0

    @property
    def noise_gain(self) -> float:
        """The noise of a sampled frequency over that of a sample: crowded ones are averaged."""
        return math.sqrt(np.sum(self.weights**2) / np.sum(self.weights))

    def normal(self, images: Array) -> Array:
        """`gridded(forward(images))`, by two FFTs."""
        spectrum = scipy.fft.fft2(images, self.response.shape)
        spectrum *= self.response
        return scipy.fft.ifft2(spectrum, overwrite_x=True)[..., : self.shape[0], : self.shape[1]]


class Cartesian(Sampling):
    def __init__(self, mask: Array) -> None:
        self.mask, self.shape = mask, mask.shape
        indices = np.argwhere(mask)
        self.positions = (indices - np.array(mask.shape) // 2) / mask.shape
        self.weights = np.ones(len(indices), np.float32)
        self.readouts = _lines(mask)[mask]

    def forward(self, images: Array) -> Array:
        return to_kspace(images)[:, self.mask]

    def gridded(self, samples: Array) -> Array:
        return to_images(self.placed(samples))

    def placed(self, samples: Array) -> Array:
        kspace = np.zeros((len(samples), *self.shape), np.complex64)
        kspace[:, self.mask] = samples
        return kspace

    @functools.cached_property
    def response(self) -> Array:
        return np.fft.ifftshift(self.mask).astype(np.float32)

    def subset(self, kept: Array) -> "Cartesian":
        mask = self.mask.copy()
        mask[self.mask] = kept
        return Cartesian(mask)

    def centre(self, sides: Sides) -> tuple["Cartesian", Array]:
        inside = resized(np.ones(sides, bool), self.shape)
        return Cartesian(resized(self.mask, sides)), inside[self.mask]


def grid_radii(shape: tuple[int, ...]) -> Array:
    """In cycles a pixel, over centred k-space."""
    down, across = (np.fft.fftshift(np.fft.fftfreq(side)) for side in shape)
    return np.hypot(down[:, None], across)


def _lines(mask: Array) -> Array:
    """Labels for the grid: by column or row if whole lines were acquired, else by point.

    Each shares its label with its mirror image, which tells the same of a nearly real image.
    """
    rows, columns = mask.any(axis=1), mask.any(axis=0)
    down, across = np.indices(mask.shape) - np.array(mask.shape)[:, None, None] // 2
    gaps = [np.count_nonzero(np.diff(each)) for each in (rows, columns)]
    by_row = gaps[0] > gaps[1]
    # Cut corners and a partial echo end a line twice at most; scattered points break it often.
    breaks = np.diff(mask, axis=int(by_row)).sum()
    if max(gaps) == 0 or breaks > 3 * (rows if by_row else columns).sum():
        return np.abs(down * 2 * mask.shape[1] + across)
    return np.abs(down if by_row else across)


class Nufft(Sampling):
    """Samples off the grid, by FINUFFT (Barnett, Magland and af Klinteberg 2019).

    Without `weights` they are found by Pipe and Menon's iteration, or scaled from `density`.
    """

    def __init__(
        self,
        positions: Array,
        shape: Sides,
        readouts: Array,
        density: Array | None = None,
        weights: Array | None = None,
    ) -> None:
        self.positions, self.shape, self.readouts = positions, shape, readouts
        self.weights = self._weights(density) if weights is None else weights

    def forward(self, images: Array) -> Array:
        return self._sampled(images) / np.float32(math.sqrt(math.prod(self.shape)))

    def gridded(self, samples: Array) -> Array:
        scale = self.weights / np.float32(math.sqrt(math.prod(self.shape)))
        return self._summed(samples * scale, self.shape)

    @functools.cached_property
    def response(self) -> Array:
        spread = self._summed(self.weights, (2 * self.shape[0], 2 * self.shape[1]))
        return scipy.fft.fft2(np.fft.ifftshift(spread)).real / np.float32(math.prod(self.shape))

    @functools.cached_property
    def gain(self) -> float:
        image = complex_noise((1, *self.shape), np.random.default_rng(0))
        for _ in range(10):
            image = self.normal(image / np.linalg.norm(image))
        return max(float(np.linalg.norm(image)), 1.0)

    def subset(self, kept: Array) -> "Nufft":
        return Nufft(self.positions[kept], self.shape, self.readouts[kept])

    def centre(self, sides: Sides) -> tuple["Nufft", Array]:
        positions = self.positions * self.shape / sides
        kept = (np.abs(positions) < 0.5).all(axis=1)
        return Nufft(
            positions[kept], sides, self.readouts[kept], None, self.weights[kept]
        ), np.asarray(kept)

    def _weights(self, density: Array | None) -> Array:
        # This window makes the kernel sinc², which gives each point of a full grid a weight of 1.
        down, across = (1 - np.abs(np.arange(-side, side)) / side for side in self.shape)
        window = np.float32(np.outer(down, across) / math.prod(self.shape))

        def crowding(weights: Array) -> Array:
            spread = self._summed(weights, window.shape, 1e-3)
            return np.maximum(self._sampled(window * spread, 1e-3).real, weights)

        if density is None:
            weights = np.ones(len(self.positions), np.float32)
            for _ in range(DENSITY_ITERATIONS):
                weights /= crowding(weights)
            return weights
        # Near the centre the samples tile k-space, which sets the scale. Farther out, a sample
        # cannot speak for more than its own cell, however far away the next one is.
        weights = np.asarray(density / density.max(), np.float32)
        found, distances = crowding(weights), np.hypot(*(self.positions * self.shape).T)
        near = distances <= max(6, distances[weights > 0].min())
        level = np.average(found[near], weights=weights[near])
        return np.asarray(weights / np.maximum(found, level), np.float32)

    def _summed(self, samples: Array, shape: tuple[int, ...], precision: float = 1e-4) -> Array:
        return self._run("nufft2d1", samples, shape, isign=1, eps=precision)

    def _sampled(self, images: Array, precision: float = 1e-4) -> Array:
        return self._run("nufft2d2", images, isign=-1, eps=precision)

    def _run(self, name: str, values: Array, *arguments: Any, **options: Any) -> Array:
        transform = getattr(library("finufft", "a trajectory"), name)
        angles = np.ascontiguousarray(2 * np.pi * self.positions.T, np.float32)
        values = np.ascontiguousarray(values, np.complex64)
        # Its threads would add in no fixed order, and compete with TensorFlow's.
        return transform(*angles, values, *arguments, nthreads=1, **options)
