"""Working out a picture's noise from the picture alone, without a network."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import tensorflow as tf

from tfunroll.risk.blocks import Blocks, band, cut_blocks, flattest, white_sigma
from tfunroll.risk.clipping import clipping_bounds
from tfunroll.risk.noise import CorrelatedNoise, Noise, WhiteNoise
from tfunroll.risk.photons import fit_poisson
from tfunroll.risk.whiteness import (
    FEW_BLOCKS,
    SUSPICIOUS_TILT,
    FlatSpectrum,
    channel_covariance,
    flat_spectrum,
    is_uneven,
    sigma_tolerance,
)
from tfunroll.types import Array, Tensor

Kind = Literal["auto", "white", "poisson", "correlated"]

TOO_SMALL = "the picture is too small to measure its noise"
SPATIAL = "the noise is spatially correlated, as after demosaicing, resizing or JPEG compression"
STRIPED = "the noise has stripes along rows or columns"
UNEVEN = "the noise is stronger in places, has hot pixels, or is faint beside a fine texture"
AMBIGUOUS = "the noise is slightly correlated, or too faint to tell from the picture's texture"


class _Survey(NamedTuple):
    blocks: Blocks
    sigma: Tensor
    tolerance: Tensor
    bounds: tuple[Tensor, Tensor]
    spectrum: FlatSpectrum
    tilt: Tensor
    top_tilt: Tensor
    striped: Tensor
    channel_covariance: Tensor
    channels_differ: Tensor


def white_noise(plane: Array, sigma: float) -> WhiteNoise:
    """White noise of a known level, with any clipping that the plane shows."""
    low, high = map(float, clipping_bounds(np.asarray(plane, np.float32)))
    return WhiteNoise(sigma, low=low, high=high)


def estimate_noise(plane: Array, kind: Kind = "auto") -> Noise:
    """The noise of a (height, width, channels) plane: its kind, unless given, and its level."""
    seen = _survey(plane.shape[-1])(tf.constant(np.asarray(plane, np.float32)))
    seen = tf.nest.map_structure(np.asarray, seen)
    blocks, tilt = seen.blocks, float(seen.tilt)
    if seen.sigma == 0:
        return WhiteNoise(0.0, doubt="no noise was found")
    low, high = map(float, seen.bounds)
    white = WhiteNoise(float(seen.sigma), low=low, high=high, tolerance=float(seen.tolerance))
    if blocks.usable.sum() < FEW_BLOCKS:
        return replace(white, doubt=TOO_SMALL)

    # Both are 1 for white noise. Texture raises the first, and hardly the second.
    spatial = tilt > 4.5 or (tilt > 2.5 and seen.top_tilt > 2.3)
    if kind == "correlated" or (kind == "auto" and spatial):
        sigma = math.sqrt(seen.spectrum.power.numpy()[band(1, 14)].mean() / plane.shape[-1])
        middle = seen.spectrum.covariance[band(2, 4)].mean(axis=0, dtype=float)
        stand_in = _strength(middle, float(seen.spectrum.rise)) ** 2 * middle / sigma**2
        return CorrelatedNoise(sigma * float(blocks.span), stand_in, doubt=SPATIAL)

    doubt = SPATIAL if spatial else AMBIGUOUS if tilt > SUSPICIOUS_TILT else None
    white = replace(white, tilt=tilt, doubt=doubt)
    coloured = kind == "auto" and seen.channels_differ
    noise: Noise = (kind != "white" and fit_poisson(blocks, white, forced=kind == "poisson")) or (
        CorrelatedNoise(covariance=seen.channel_covariance, **vars(white)) if coloured else white
    )
    uneven = is_uneven(blocks, noise.variance(blocks.origin + blocks.span * blocks.means))
    flaw = None if spatial else STRIPED if seen.striped else UNEVEN if uneven else None
    return replace(noise, doubt=flaw or noise.doubt)


@functools.cache
def _survey(channels: int) -> Callable[[Tensor], _Survey]:
    """As a graph: its hundreds of small operations would take longer than a thumbnail's network."""

    def survey(plane: Tensor) -> _Survey:
        blocks = cut_blocks(plane)
        flat, spectrum = blocks.coefficients[flattest(blocks)], flat_spectrum(blocks)
        white = white_sigma(blocks), sigma_tolerance(flat), clipping_bounds(plane)
        shape = spectrum.tilt, spectrum.ratio(band(8, 9), band(11, 14)), spectrum.striped
        return _Survey(blocks, *white, spectrum, *shape, *channel_covariance(flat))

    function = tf.function(survey, autograph=False)
    return function.get_concrete_function(tf.TensorSpec((None, None, channels)))


def _strength(covariance: Array, rise: float) -> float:
    """The σ of white noise that stands in for correlated noise, over that of the flattest blocks.

    Their power is texture unless it is a floor under all blocks, or faint beside the picture's
    range. The constants were fitted to simulated cameras.
    """
    level = math.sqrt(np.trace(covariance) / len(covariance)) + 1e-10
    return min(max(2 / rise**6, 0.075 / (level * rise**2)), 2.7)
