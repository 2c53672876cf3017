"""The error from a second capture of the scene, whatever the noise.

If y₁ and y₂ have independent, zero-mean noise of equal power, ‖h(y₁) − y₂‖² − ‖y₁ − y₂‖²/2 is an
unbiased estimate of the squared error of h(y₁).
"""

import math

import numpy as np
import scipy.ndimage
from skimage.measure import block_reduce
from skimage.registration import phase_cross_correlation

from tfunroll.models.tiles import Tiling
from tfunroll.planes import centre_crop
from tfunroll.risk.report import Estimate, Refusal
from tfunroll.risk.sensitivity import smooth
from tfunroll.types import Array

REPEAT = "a repeated capture"
CHECKED_SIDE = 1024
CELL = 16
"""Noise is taken to be independent between squares of this side."""


def assess_by_repeat(first: Array, second: Array, denoised: Array) -> Estimate | Refusal:
    """A slight change of brightness is allowed for. Captures that differ by more are refused."""
    if min(first.shape[:2]) < 2 * CELL:
        return Refusal("the picture is too small to compare with its repeat")
    one, two, result = (
        np.asarray(centre_crop(x, CHECKED_SIDE), np.float64) for x in (first, second, denoised)
    )
    if np.array_equal(one, two):
        return Refusal("the repeat is the same capture, so it shares its noise")
    gain, offset = _brightness(one, two)
    two = (two - offset) / gain
    error = float(np.mean((result - two) ** 2 - (one - two) ** 2 / 2))
    if cause := _mismatch(one, two, gain, error):
        return Refusal(f"the repeat {cause}")

    def terms(one: Array, two: Array, result: Array) -> list[Array]:
        two = (two - np.float32(offset)) / np.float32(gain)
        noise = np.square(one - two) / 2
        return [
            smooth(smooth(np.square(result - two) - noise)),
            np.square(result - two) - noise,
            noise,
        ]

    local, total, noise = Tiling(CELL).apply(terms, first, second, denoised, summed=2)
    variance = _scatter((result - two) ** 2 - (one - two) ** 2 / 2) ** 2 * one.size / first.size
    sigma = math.sqrt(noise / first.size)
    return Estimate(REPEAT, total / first.size, variance, 0.0, local.clip(0), None, sigma)


def _brightness(one: Array, two: Array) -> tuple[float, float]:
    """two ≈ gain·one + offset. The captures' sum is independent of their difference's noise."""
    mean, change = (_cells(x).ravel() for x in ((one + two) / 2, two - one))
    # A scene with no contrast above its noise says nothing of the gain.
    power = np.var(mean) + np.var(np.diff(two - one, axis=0)) / CELL
    slope = np.mean((mean - mean.mean()) * change) / power if power else 0.0
    gain = float((2 + slope) / (2 - slope)) if abs(slope) < 1 else 3.0
    return gain, float(np.mean(two - gain * one))


def _mismatch(one: Array, two: Array, gain: float, error: float) -> str | None:
    if not 0.8 < gain < 1.25:
        return "is not equally bright, or shows another scene"
    blurred = [scipy.ndimage.gaussian_filter(x.mean(axis=-1), 1) for x in (one, two)]
    slopes = np.gradient((blurred[0] + blurred[1]) / 2)
    # What a small shift explains of the difference; half of it would be counted as error.
    design, change = np.stack(slopes, axis=-1).reshape(-1, 2), (blurred[1] - blurred[0]).ravel()
    moved = np.mean((design @ np.linalg.lstsq(design, change)[0]) ** 2)
    window = np.outer(*map(np.hanning, one.shape[:2]))
    tapered = [window * (x - x.mean()) for x in blurred]
    shift = phase_cross_correlation(*tapered, normalization=None)[0]
    alike = np.corrcoef(*(x.ravel() for x in tapered))[0, 1]
    coarse = [np.var(_cells(x)) for x in (one - two, one + two)]
    featureless = max(coarse) < 0.1 * np.var(one - two)
    if moved > 0.1 * abs(error) or (not featureless and (shift.any() or alike < 0.1)):
        return "is not aligned with the picture"
    if not featureless and coarse[0] > 0.1 * np.var(one - two) + 0.02 * coarse[1]:
        return "shows a scene that has changed"
    # The scene cancels in the difference of the captures' fine detail, and unequal noise does not.
    fine = [np.diff(np.diff(x, axis=0), axis=1) for x in (one, two)]
    unequal, total = fine[0] ** 2 - fine[1] ** 2, np.mean((fine[0] - fine[1]) ** 2)
    bias = (abs(unequal.mean()) - 3 * _scatter(unequal)) / total * np.mean((one - two) ** 2) / 2
    return "has more or less noise than the picture" if bias > 0.25 * abs(error) else None


def _cells(values: Array) -> Array:
    rows, columns = (side - side % CELL for side in values.shape[:2])
    return block_reduce(values[:rows, :columns].mean(axis=-1), CELL, np.mean)


def _scatter(values: Array) -> float:
    """The standard error of the mean. Neighbouring cells differ mostly by chance."""
    cells = _cells(values).ravel()
    return float(np.sqrt(np.sum(np.diff(cells) ** 2) / 2) / max(cells.size - 1, 1))
