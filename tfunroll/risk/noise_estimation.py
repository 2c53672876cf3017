"""Working out a picture's noise from the picture alone, without a network."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np

from tfunroll.risk.blocks import HIGH, Blocks, band, cut_blocks, flattest, white_sigma
from tfunroll.risk.clipping import clipping_bounds
from tfunroll.risk.noise import CorrelatedNoise, Noise, PoissonNoise, WhiteNoise
from tfunroll.types import Array

Kind = Literal["auto", "white", "poisson", "correlated"]

FEW_BLOCKS = 50
FEW_PHOTONS = 4

TOO_SMALL = "the picture is too small to measure its noise"
SPATIAL = "the noise is spatially correlated, as after demosaicing, resizing or JPEG compression"
AMBIGUOUS = "the noise is slightly correlated, or too faint to tell from the picture's texture"


def white_noise(plane: Array, sigma: float) -> WhiteNoise:
    """White noise of a known level, with any clipping that the plane shows."""
    low, high = map(float, clipping_bounds(plane))
    return WhiteNoise(sigma, low=low, high=high)


def estimate_noise(plane: Array, kind: Kind = "auto") -> Noise:
    """The noise of a (height, width, channels) plane: its kind, unless given, and its level."""
    blocks = cut_blocks(plane)
    white = white_noise(plane, float(white_sigma(blocks)))
    flat = np.asarray(flattest(blocks))
    blocks = Blocks(*map(np.asarray, blocks))
    if white.sigma == 0:
        return WhiteNoise(0.0, doubt="no noise was found")
    if blocks.usable.sum() < FEW_BLOCKS:
        return WhiteNoise(white.sigma, doubt=TOO_SMALL)

    spectrum, rise = _flat_spectrum(blocks)
    power = np.einsum("fcc->f", spectrum) + 1e-20
    # Both are 1 for white noise. Texture raises the first, and hardly the second.
    tilt = float(power[band(4, 6)].mean() / power[band(10, 14)].mean())
    top_tilt = power[band(8, 9)].mean() / power[band(11, 14)].mean()
    spatial = tilt > 4.5 or (tilt > 2.5 and top_tilt > 2.3)
    if kind == "correlated" or (kind == "auto" and spatial):
        # The less the flattest blocks look like a floor, the more of their power is texture.
        strength = max(1.6 / rise**1.3, 0.4)
        sigma = math.sqrt(power[band(1, 14)].mean() / plane.shape[-1])
        stand_in = strength**2 * spectrum[band(2, 4)].mean(axis=0) / sigma**2
        return CorrelatedNoise(sigma * float(blocks.span), stand_in, doubt=SPATIAL)

    doubt = SPATIAL if spatial else AMBIGUOUS if tilt > 1.9 else None
    if kind != "white" and (poisson := _fit_poisson(blocks, kind == "poisson", white.high, doubt)):
        return replace(poisson, tilt=tilt)
    finest = np.moveaxis(blocks.coefficients[flat][..., HIGH], 1, -1).reshape(-1, plane.shape[-1])
    covariance = finest.T @ finest / np.mean(finest**2) / len(finest)
    variances = np.linalg.eigvalsh(covariance)
    if kind == "auto" and variances[-1] > (1.4 + 8 / math.sqrt(len(finest))) * variances[0]:
        return CorrelatedNoise(
            white.sigma, covariance, low=white.low, high=white.high, tilt=tilt, doubt=doubt
        )
    return replace(white, tilt=tilt, doubt=doubt)


def _flat_spectrum(blocks: Blocks) -> tuple[Array, float]:
    """The (64, channels, channels) covariance at each frequency in the flattest blocks, and how
    much more power the next flattest have: none if noise is all that there is, since it is a floor.

    Noise that is not white has no band to spare for choosing blocks, so half of the coefficients
    choose and the other half measure, and then they swap.
    """
    coefficients = blocks.coefficients[blocks.usable]
    count, channels, _ = coefficients.shape
    energies = np.square(coefficients).sum(axis=1)
    tiers = [
        max(count // share, FEW_BLOCKS // 5 * tier) for tier, share in enumerate((20, 7, 3), 2)
    ]
    spectrum, powers = np.zeros((64, channels, channels)), np.zeros(3)
    rows, columns = np.divmod(np.arange(64), 8)
    half = (rows + (columns + 1) // 2) % 2 == 0
    for measured in (half, ~half):
        ranked = np.split(np.argsort(energies[:, band(1, 8) & ~measured].sum(axis=1)), tiers)
        flat = coefficients[ranked[0]][..., measured]
        spectrum[measured] = np.einsum("bcf,bdf->fcd", flat, flat) / len(flat)
        powers += [energies[tier][:, band(2, 8) & measured].mean() for tier in ranked[:3]]
    second, third = powers[1:] / max(powers[0], 1e-20)
    return spectrum, max(second * math.sqrt(third), 1.0)


def _fit_poisson(blocks: Blocks, forced: bool, high: float, doubt: str | None) -> Noise | None:
    """Poisson–Gaussian noise, if the variance grows with brightness along a line."""
    line = _variance_line(blocks, blocks.usable)
    if line is None or not (line[2] or (forced and line[0] > 0)):
        return None
    # Dark blocks were left out in case they were clipped, but few photons look the same.
    unsaturated = blocks.usable | (~blocks.blank & (blocks.means.max(axis=-1) < 0.5))
    refit = _variance_line(blocks, unsaturated)
    slope, intercept, _ = refit if refit and refit[0] > 0 else line
    intercept = max(intercept, -slope * blocks.means.min())

    variance, span = slope * blocks.means + intercept, float(blocks.span)
    if np.mean(variance) / slope**2 < FEW_PHOTONS:
        doubt = f"there are fewer than {FEW_PHOTONS} photons in a typical pixel"
    gain = float(slope * span)
    offset = float(intercept * span**2 - gain * float(blocks.origin))
    return PoissonNoise(span * math.sqrt(np.mean(variance)), gain, offset, high=high, doubt=doubt)


def _variance_line(blocks: Blocks, chosen: Array) -> tuple[float, float, bool] | None:
    """Slope and intercept of variance against brightness, and whether the slope is beyond doubt."""
    means, low, high = (
        values[chosen].ravel() for values in (blocks.means, blocks.low, blocks.high)
    )
    # Bins of equal count cover a large background well, and bins of equal width a few bright cells.
    edges = np.union1d(
        np.quantile(means, np.linspace(0, 1, 9)), np.linspace(means.min(), means.max(), 9)
    )
    bins = np.digitize(means, edges[1:-1])
    points = []
    for members in (np.flatnonzero(bins == index) for index in range(len(edges) - 1)):
        if len(members) >= 24:
            flat = members[np.argsort(low[members])[: max(len(members) // 4, 12)]]
            variance = high[flat].mean()
            # Texture left in the low band warns of texture in the high one.
            excess = max(low[flat].mean() / max(variance, 1e-20) - 0.85, 0)
            points.append(
                (means[flat].mean(), variance, 0.02 + 0.5 / len(flat) ** 0.5 + 0.8 * excess)
            )
    if len(points) < 3:
        return None
    brightness, variance, relative_error = np.array(points, np.float64).T
    if variance.min() <= 0 or np.ptp(brightness) < 1e-3:
        return None
    weights = 1 / (variance * relative_error)
    line, covariance = np.polyfit(brightness, variance, 1, w=weights, cov="unscaled")
    misfit = np.sqrt(np.mean((weights * (np.polyval(line, brightness) - variance)) ** 2))
    darkest, brightest = np.polyval(line, [brightness.min(), brightness.max()])
    significant = line[0] > 4 * max(misfit, 1) * math.sqrt(covariance[0, 0])
    return line[0], line[1], significant and brightest > 1.5 * darkest
