"""Working out a picture's noise from the picture alone, without a network."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np

from tfunroll.risk.blocks import Blocks, band, cut_blocks, flattest, white_sigma
from tfunroll.risk.clipping import clipping_bounds
from tfunroll.risk.noise import CorrelatedNoise, Noise, WhiteNoise
from tfunroll.risk.photons import fit_poisson
from tfunroll.risk.whiteness import (
    FEW_BLOCKS,
    SUSPICIOUS_TILT,
    channel_covariance,
    flat_spectrum,
    is_uneven,
    sigma_tolerance,
)
from tfunroll.types import Array

Kind = Literal["auto", "white", "poisson", "correlated"]

TOO_SMALL = "the picture is too small to measure its noise"
SPATIAL = "the noise is spatially correlated, as after demosaicing, resizing or JPEG compression"
STRIPED = "the noise has stripes along rows or columns"
UNEVEN = "the noise is stronger in places, has hot pixels, or is faint beside a fine texture"
AMBIGUOUS = "the noise is slightly correlated, or too faint to tell from the picture's texture"


def white_noise(plane: Array, sigma: float) -> WhiteNoise:
    """White noise of a known level, with any clipping that the plane shows."""
    low, high = map(float, clipping_bounds(np.asarray(plane, np.float32)))
    return WhiteNoise(sigma, low=low, high=high)


def estimate_noise(plane: Array, kind: Kind = "auto") -> Noise:
    """The noise of a (height, width, channels) plane: its kind, unless given, and its level."""
    plane = np.asarray(plane, np.float32)
    blocks = cut_blocks(plane)
    white = white_noise(plane, float(white_sigma(blocks)))
    chosen = np.asarray(flattest(blocks))
    blocks = Blocks(*map(np.asarray, blocks))
    flat = blocks.coefficients[chosen]
    if white.sigma == 0:
        return WhiteNoise(0.0, doubt="no noise was found")
    white = replace(white, tolerance=float(sigma_tolerance(flat)))
    if blocks.usable.sum() < FEW_BLOCKS:
        return replace(white, doubt=TOO_SMALL)

    spectrum = flat_spectrum(blocks)
    # Both are 1 for white noise. Texture raises the first, and hardly the second.
    tilt, top_tilt = float(spectrum.tilt), float(spectrum.ratio(band(8, 9), band(11, 14)))
    spatial = tilt > 4.5 or (tilt > 2.5 and top_tilt > 2.3)
    if kind == "correlated" or (kind == "auto" and spatial):
        sigma = math.sqrt(spectrum.power.numpy()[band(1, 14)].mean() / plane.shape[-1])
        middle = spectrum.covariance.numpy()[band(2, 4)].mean(axis=0, dtype=float)
        stand_in = _strength(middle, float(spectrum.rise)) ** 2 * middle / sigma**2
        return CorrelatedNoise(sigma * float(blocks.span), stand_in, doubt=SPATIAL)

    doubt = SPATIAL if spatial else AMBIGUOUS if tilt > SUSPICIOUS_TILT else None
    white = replace(white, tilt=tilt, doubt=doubt)
    noise: Noise = (
        (kind != "white" and fit_poisson(blocks, white, forced=kind == "poisson"))
        or (kind == "auto" and _colour_noise(flat, white))
        or white
    )
    uneven = is_uneven(blocks, noise.variance(blocks.origin + blocks.span * blocks.means))
    flaw = None if spatial else STRIPED if spectrum.striped else UNEVEN if uneven else None
    return replace(noise, doubt=flaw or noise.doubt)


def _strength(covariance: Array, rise: float) -> float:
    """The σ of white noise that stands in for correlated noise, over that of the flattest blocks.

    Their power is texture unless it is a floor under all blocks, or faint beside the picture's
    range. The constants were fitted to simulated cameras.
    """
    level = math.sqrt(np.trace(covariance) / len(covariance)) + 1e-10
    return min(max(2 / rise**6, 0.075 / (level * rise**2)), 2.7)


def _colour_noise(flat: Array, white: WhiteNoise) -> CorrelatedNoise | None:
    """The noise of these blocks' coefficients, if their channels do not have `white`'s alike."""
    covariance, differs = channel_covariance(flat)
    return CorrelatedNoise(covariance=covariance.numpy(), **vars(white)) if differs else None
