"""Working out a picture's noise from the picture alone, without a network."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np

from tfunroll.risk.blocks import HIGH, Blocks, band, cut_blocks, flattest, white_sigma
from tfunroll.risk.clipping import clipping_bounds
from tfunroll.risk.noise import CorrelatedNoise, Noise, WhiteNoise
from tfunroll.risk.photons import fit_poisson
from tfunroll.types import Array

Kind = Literal["auto", "white", "poisson", "correlated"]

FEW_BLOCKS = 50

TOO_SMALL = "the picture is too small to measure its noise"
SPATIAL = "the noise is spatially correlated, as after demosaicing, resizing or JPEG compression"
STRIPED = "the noise has stripes along rows or columns"
UNEVEN = "the noise is stronger in places, has hot pixels, or is faint beside a fine texture"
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
    # A flat block has 10 HIGH coefficients, and overlaps its neighbours.
    white = replace(white, tolerance=0.005 + 3 / math.sqrt(12 * flat.sum() * plane.shape[-1]))
    if blocks.usable.sum() < FEW_BLOCKS:
        return replace(white, doubt=TOO_SMALL)

    spectrum, rise = _flat_spectrum(blocks)
    power = np.einsum("fcc->f", spectrum) + 1e-20
    # Both are 1 for white noise. Texture raises the first, and hardly the second.
    tilt = float(power[band(4, 6)].mean() / power[band(10, 14)].mean())
    top_tilt = power[band(8, 9)].mean() / power[band(11, 14)].mean()
    spatial = tilt > 4.5 or (tilt > 2.5 and top_tilt > 2.3)
    if kind == "correlated" or (kind == "auto" and spatial):
        sigma = math.sqrt(power[band(1, 14)].mean() / plane.shape[-1])
        middle = spectrum[band(2, 4)].mean(axis=0)
        stand_in = _strength(middle, rise) ** 2 * middle / sigma**2
        return CorrelatedNoise(sigma * float(blocks.span), stand_in, doubt=SPATIAL)

    doubt = SPATIAL if spatial else AMBIGUOUS if tilt > 1.9 else None
    white = replace(white, tilt=tilt, doubt=doubt)
    noise: Noise = (
        (kind != "white" and fit_poisson(blocks, white, forced=kind == "poisson"))
        or (kind == "auto" and _colour_noise(blocks.coefficients[flat], white))
        or white
    )
    flaw = None if spatial else STRIPED if _striped(power) else _unevenness(blocks, noise)
    return replace(noise, doubt=flaw or noise.doubt)


def _strength(covariance: Array, rise: float) -> float:
    """The σ of white noise that stands in for correlated noise, over that of the flattest blocks.

    Their power is texture unless it is a floor under all blocks, or faint beside the picture's
    range. The constants were fitted to simulated cameras.
    """
    level = math.sqrt(np.trace(covariance) / len(covariance)) + 1e-10
    return min(max(2 / rise**6, 0.075 / (level * rise**2)), 2.7)


def _striped(power: Array) -> bool:
    """Whether whole rows or columns share noise, which lands on one edge of a block's spectrum."""
    grid = power.reshape(8, 8)
    edges = grid[3:, 0].mean(), grid[0, 3:].mean()
    return max(edges) > 1.7 * max(grid[3:, 1].mean(), grid[1, 3:].mean(), min(edges))


def _unevenness(blocks: Blocks, noise: Noise) -> str | None:
    """Louder regions and hot pixels show as blocks that are too strong, yet as flat as noise."""
    levels = blocks.origin + blocks.span * blocks.means
    expected = noise.variance(levels) / blocks.span**2
    low, high = (
        (each / expected).mean(axis=-1)[blocks.usable] for each in (blocks.low, blocks.high)
    )
    loud = (np.minimum(low, high) > 2) & (low < 1.5 * high)
    return UNEVEN if np.mean(loud * (high - 1)) > 0.1 else None


def _colour_noise(flat: Array, white: WhiteNoise) -> CorrelatedNoise | None:
    """The noise of these blocks' coefficients, if their channels do not have `white`'s alike."""
    finest = np.moveaxis(flat[..., HIGH], 1, -1).reshape(-1, flat.shape[1])
    covariance = finest.T @ finest / np.mean(finest**2) / len(finest)
    variances = np.linalg.eigvalsh(covariance)
    if variances[-1] <= (1.4 + 8 / math.sqrt(len(finest))) * variances[0]:
        return None
    return CorrelatedNoise(covariance=covariance, **vars(white))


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
