"""Noise that is not white, as a proximal block is told of it: a level for each filter and place."""

import functools
from typing import NamedTuple

import numpy as np
from keras import ops

from tfunroll.types import Array, Tensor

OPPONENT = np.asarray(
    np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]).T / np.sqrt([3, 2, 6]), np.float32
)
"""Columns of luma and two chromas. They are orthonormal, so white noise stays white."""

BLOCK = 16
BAND_EDGES = np.array([0, 1, 2, 4, 6, 9, 13, BLOCK])
"""Along each axis, as indices of a block's DCT. Index k is k/32 cycles a pixel."""
BANDS = len(BAND_EDGES) - 1
BAND_SHARES = np.outer(np.diff(BAND_EDGES), np.diff(BAND_EDGES)).astype("float32") / BLOCK**2


class Levels(NamedTuple):
    """The noise of a batch, in luma and chroma if it is in colour."""

    variance: Tensor
    """(batch, height, width, channels), relative to its mean over each channel of the picture."""
    spectrum: Tensor
    """(batch, channels, BANDS, BANDS): the power by vertical and horizontal frequency, in σ²."""
    compression: Tensor
    """(batch,): the share of the noise that is the error of lossy coding, and follows the scene."""


def filter_variances(filters: Tensor, spectrum: Tensor) -> Tensor:
    """(batch, filters): the noise in the response of (size, size, filters), if white gives 1."""
    passes = _band_passes(filters.shape[0])
    down = ops.einsum("aik,kjf->aijf", passes, filters)
    across = ops.einsum("bjl,ilf->bijf", passes, filters)
    powers = ops.einsum("aijf,bijf->abf", down, across)
    return ops.einsum("nab,abf->nf", spectrum, powers / ops.sum(powers, axis=(0, 1)))


def window_variances(variance: Tensor, stride: int) -> Tensor:
    """The variance around each window of a bank, tapered as its filters are."""
    cells = ops.average_pool(variance, stride, stride)
    for _ in range(2):
        cells = ops.average_pool(cells, 3, 1, "same")
    return cells


def band_limits() -> Array:
    """The edges in cycles a pixel: half-way between the DCT's frequencies."""
    return np.r_[0, (BAND_EDGES[1:-1] - 0.5) / (2 * BLOCK), 0.5]


@functools.cache
def _band_passes(size: int) -> Array:
    """(BANDS, size, size): the covariance of each band of white noise along one axis."""
    lags, limits = np.subtract.outer(np.arange(size), np.arange(size)), band_limits()[:, None, None]
    return np.diff(2 * limits * np.sinc(2 * limits * lags), axis=0).astype("float32")
