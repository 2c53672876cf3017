"""Estimating the blur of a picture from its edges.

Coarse to fine, an image step and a kernel step alternate. The image step keeps only step edges (Xu,
Zheng and Jia 2013), since an estimate of least error is explained best by too little blur.
"""

import math

import numpy as np
import scipy.fft
import scipy.ndimage

from tfunroll.restore.window import richest_window
from tfunroll.simulate.scenes import resized
from tfunroll.types import Array

NO_BLUR = np.ones((1, 1), np.float32)
LARGEST_SIDE = 75
SMALLEST_PICTURE = 128
"""Anything narrower has too few edges to tell its blur from what it shows."""
ZOOM = 2**-0.5
ROUNDS = 5
SPARSITY = 0.15, 0.04
"""The price of an edge pixel, at the coarsest and the finest scale, for a picture of variance 1."""
RIDGE = 0.3
VALLEYS = 0.15, 0.22
"""Blur leaves less than the first of some coarse detail; a sharp picture's lens leaves more than
the second of all of it."""
COSTS = 1.17, 1.3
"""A true kernel explains the edges about as cheaply as no blur does. A false one needs far more."""


def estimate_kernel(page: Array) -> Array:
    """The blur of an (H, W, C) picture, on a square; or NO_BLUR itself, for a sharp one."""
    light = richest_window(page)[..., :3].mean(axis=-1, keepdims=True, dtype=float)
    if (shortest := min(page.shape[:2])) < SMALLEST_PICTURE or not np.ptp(light):
        return NO_BLUR
    cost, kernel = _fitted(light, min(max(shortest // 7, 35), shortest // 4, LARGEST_SIDE))
    belief = min(np.interp(_valley(kernel), VALLEYS, (1, 0)), np.interp(cost, COSTS, (1, 0)))
    blended = belief * kernel + (1 - belief) * np.pad(NO_BLUR, len(kernel) // 2)
    return np.asarray(blended, np.float32) if belief else NO_BLUR


def _fitted(light: Array, side: int) -> tuple[float, Array]:
    """What the best kernel costs, as a multiple of what no blur does; and that kernel."""
    light = (light - light.mean()) / light.std()
    levels = np.arange(math.ceil(math.log(5 / side, ZOOM)), -1, -1)
    kernel = NO_BLUR
    for scale, sparsity in zip(ZOOM**levels, np.geomspace(*SPARSITY, len(levels)), strict=True):
        smaller = resized(light, *(round(n * scale) for n in light.shape[:2]))[..., 0]
        kernel = _enlarged(kernel, int(side * scale) | 1)
        view = _View(smaller, len(kernel))
        for _ in range(ROUNDS):
            kernel = _tidied(view.kernel_step(view.cartoon(kernel, float(sparsity)), kernel))
    return view.cost(kernel) / view.cost(NO_BLUR), kernel


class _View:
    """A picture at one scale, on a grid that wraps around smoothly."""

    def __init__(self, light: Array, margin: int) -> None:
        self.shape = tuple(scipy.fft.next_fast_len(n + margin, real=True) for n in light.shape)
        self.picture = _wrapped(_wrapped(light, self.shape[0]).T, self.shape[1]).T.copy()
        self.spectrum = scipy.fft.rfft2(self.picture)
        inside = (
            np.clip(2 * np.minimum(np.arange(n), recorded - 1 - np.arange(n)) / margin, 0, 1)
            for n, recorded in zip(self.shape, light.shape, strict=True)
        )
        self.taper = np.outer(*inside).astype(np.float32)
        self.edges = scipy.fft.rfft2(self.taper * _gradients(self.picture))
        self.roughness = self.response(np.array([[0, -1, 0], [-1, 4, -1], [0, -1, 0]])).real

    def response(self, kernel: Array) -> Array:
        grid, taps = np.zeros(self.shape, np.float32), np.arange(len(kernel)) - len(kernel) // 2
        grid[np.ix_(taps, taps)] = kernel
        return scipy.fft.rfft2(grid)

    def cartoon(self, kernel: Array, sparsity: float) -> Array:
        """argmin ‖k∗x − y‖² + sparsity·‖∇x‖₀, by half-quadratic splitting."""
        response, image = self.response(kernel), self.picture
        matched, power = response.conj() * self.spectrum, np.abs(response) ** 2
        # From a low weight and slowly, or the edges keep the blur.
        for weight in (sparsity * np.geomspace(0.15, 560, 15)).tolist():
            edges = _gradients(image)
            edges *= np.square(edges).sum(0) > sparsity / weight
            pull = np.roll(edges[0], 1, 0) + np.roll(edges[1], 1, 1) - edges.sum(0)
            solved = (matched + weight * scipy.fft.rfft2(pull)) / (power + weight * self.roughness)
            image = scipy.fft.irfft2(solved, self.shape)
        return image

    def cost(self, kernel: Array) -> float:
        """What `cartoon` minimises, at the finest scale's price."""
        image = self.cartoon(kernel, SPARSITY[-1])
        blurred = scipy.fft.irfft2(self.response(kernel) * scipy.fft.rfft2(image), self.shape)
        edges = np.square(_gradients(image)).sum(0) > 1e-3
        costs = np.square(blurred - self.picture) + SPARSITY[-1] * edges
        return float(np.sum(self.taper * costs)) + 1e-9

    def kernel_step(self, image: Array, kernel: Array) -> Array:
        """argmin ‖k∗∇x − ∇y‖² + RIDGE·‖k‖² over k ≥ 0, by accelerated projected gradients."""
        edges, side = _gradients(image), len(kernel)
        strength = np.square(edges).sum(0)
        sharp = scipy.fft.rfft2(edges * (self.taper * (strength > 1.5 * strength.mean())))
        # A cartoon lacks fine texture, so fine detail counts for less.
        weighted = sharp.conj() / (1 + 5 * self.roughness)
        target = self._lags((weighted * self.edges).sum(0), side // 2)
        small = (scipy.fft.next_fast_len(2 * side, real=True),) * 2
        gram = scipy.fft.rfft2(self._lags((weighted * sharp).sum(0), side - 1), small)
        length, ahead = 1 / (np.abs(gram).max() + RIDGE), kernel
        for step in range(80):
            explained = scipy.fft.irfft2(gram * scipy.fft.rfft2(ahead, small), small)
            descent = target - explained[side - 1 :, side - 1 :][:side, :side] - RIDGE * ahead
            last, kernel = kernel, np.maximum(ahead + length * descent, 0)
            ahead = kernel + step / (step + 3) * (kernel - last)
        return kernel

    def _lags(self, spectrum: Array, reach: int) -> Array:
        lags = np.arange(-reach, reach + 1)
        return scipy.fft.irfft2(spectrum, self.shape)[np.ix_(*(lags % n for n in self.shape))]


def _gradients(image: Array) -> Array:
    return np.stack([np.roll(image, -1, axis) - image for axis in (0, 1)])


def _wrapped(values: Array, length: int) -> Array:
    """More rows, which fade from the last into the first."""
    return np.vstack([values, np.linspace(values[-1], values[0], length - len(values), dtype="f")])


def _enlarged(kernel: Array, side: int) -> Array:
    offset = len(kernel) // 2 - ZOOM * (side // 2)
    kernel = scipy.ndimage.affine_transform(
        kernel, [ZOOM, ZOOM], offset, (side, side), order=1, mode="grid-constant"
    )
    return kernel / kernel.sum()


def _tidied(kernel: Array) -> Array:
    """Without specks, centred, and of sum 1."""
    if not kernel.any():
        return np.pad(NO_BLUR, len(kernel) // 2)
    kernel = kernel * (kernel > 0.07 * kernel.max())
    labels, _ = scipy.ndimage.label(kernel, np.ones((3, 3)))
    masses = np.bincount(labels.ravel(), kernel.ravel())
    kernel = kernel * (masses > 0.05 * masses.max())[labels]
    offset = len(kernel) // 2 - np.array(scipy.ndimage.center_of_mass(kernel))
    kernel = scipy.ndimage.shift(kernel, np.rint(offset), order=0)
    return kernel / kernel.sum() if kernel.any() else _tidied(kernel)


def _valley(kernel: Array) -> float:
    """The gain that 5% of the frequencies below a quarter of a cycle a pixel stay under."""
    frequencies = scipy.fft.fftfreq(2 * LARGEST_SIDE)
    gains = np.abs(scipy.fft.fft2(kernel, (len(frequencies),) * 2))
    return float(np.quantile(gains[np.hypot(frequencies[:, None], frequencies) < 0.25], 0.05))
