"""Recognising photon noise, whose variance grows with brightness along a line."""

import math
from typing import NamedTuple

import numpy as np

from tfunroll.risk.blocks import Blocks
from tfunroll.risk.noise import PoissonNoise, WhiteNoise
from tfunroll.types import Array

FEW_PHOTONS = 4


class _Line(NamedTuple):
    slope: float
    intercept: float
    convincing: bool


def fit_poisson(blocks: Blocks, white: WhiteNoise, forced: bool) -> PoissonNoise | None:
    """The Poisson–Gaussian noise of NumPy `blocks`, if it fits them better than `white` does."""
    span = float(blocks.span)
    unsaturated = blocks.usable | (~blocks.blank & (blocks.means.max(axis=-1) < 0.5))
    # Clipping at black also thins the noise in the dark, so dark blocks are no evidence, unless
    # they are darker than clipped noise can average to.
    too_dark = np.quantile(blocks.means[unsaturated], 0.05) < 0.2 * white.sigma / span
    evidence = _variance_line(blocks, unsaturated if too_dark else blocks.usable)
    if evidence is None or not (evidence.convincing or forced):
        return None
    slope, intercept, _ = _variance_line(blocks, unsaturated) or evidence
    intercept = max(intercept, -slope * float(blocks.means.min()))

    variance, doubt = slope * float(blocks.means.mean()) + intercept, white.doubt
    if variance / slope**2 < FEW_PHOTONS:
        doubt = f"there are fewer than {FEW_PHOTONS} photons in a typical pixel"
    gain = slope * span
    offset = intercept * span**2 - gain * float(blocks.origin)
    sigma = span * math.sqrt(variance)
    return PoissonNoise(sigma, gain, offset, high=white.high, tilt=white.tilt, doubt=doubt)


def _variance_line(blocks: Blocks, chosen: Array) -> _Line | None:
    """The variance against brightness, if it rises."""
    means, low, high = (each[chosen].ravel() for each in (blocks.means, blocks.low, blocks.high))
    # Bins of equal count cover a large background well, and bins of equal width a few bright cells.
    edges = np.union1d(
        np.quantile(means, np.linspace(0, 1, 9)), np.linspace(means.min(), means.max(), 9)
    )
    bins = np.digitize(means, edges[1:-1])
    points = []
    for members in (np.flatnonzero(bins == index) for index in range(len(edges) - 1)):
        flat = members[np.argsort(low[members])[: max(len(members) // 4, 12)]]
        if len(members) >= 24 and (variance := high[flat].mean()) > 0:
            # Texture left in the low band warns of texture in the high one.
            texture = max(low[flat].mean() / variance - 0.85, 0)
            uncertainty = variance * (0.02 + 0.5 / math.sqrt(len(flat)) + 0.8 * texture)
            points.append((means[flat].mean(), variance, 1 / uncertainty))
    if len(points) < 3:
        return None
    brightness, variances, weights = np.array(points, np.float64).T
    line, covariance = np.polyfit(brightness, variances, 1, w=weights, cov="unscaled")
    misfit = np.sqrt(np.mean((weights * (np.polyval(line, brightness) - variances)) ** 2))
    darkest, brightest = np.polyval(line, [brightness.min(), brightness.max()])
    significant = line[0] > 4 * max(misfit, 1) * math.sqrt(covariance[0, 0])
    slope, intercept = map(float, line)
    return _Line(slope, intercept, significant and brightest > 1.5 * darkest) if slope > 0 else None
