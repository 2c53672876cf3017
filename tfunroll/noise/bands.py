"""The power of 16x16 blocks by band of frequencies, in luma and chroma."""

import numpy as np
import scipy.fft
from keras import ops

from tfunroll.layers.levels import BAND_EDGES, BLOCK, OPPONENT
from tfunroll.types import Array, Tensor

_MEMBERS = np.diff(np.arange(BLOCK) < BAND_EDGES[:, None], axis=0)
AVERAGES = np.asarray(_MEMBERS / _MEMBERS.sum(axis=1, keepdims=True), np.float32)
"""(BANDS, BLOCK): takes the mean over each band along one axis."""
FAINTEST_BAND = 1e-4
"""No band is taken to have less than this share of the noise's mean power."""


def cosines(size: int) -> Array:
    """The orthonormal DCT, under which white noise keeps its variance."""
    return np.asarray(scipy.fft.dct(np.eye(size), norm="ortho", axis=0), np.float32)


def times(vectors: Tensor, matrix: Array) -> Tensor:
    """As one product: TensorFlow's `@` would make a small one for each leading index."""
    if isinstance(vectors, np.ndarray):
        return vectors @ matrix
    return ops.tensordot(vectors, matrix, 1)


def opponent(image: Tensor) -> Tensor:
    return times(image, OPPONENT) if image.shape[-1] == 3 else image


def rgb(image: Tensor) -> Tensor:
    """Back from luma and chroma. In an input pipeline, the channels are counted as it runs."""
    count = ops.shape(image)[-1]
    return ops.tensordot(image, ops.where(count == 1, 1.0, OPPONENT.T)[:count, :count], 1)


def band_powers(blocks: Array) -> Array:
    """From (..., BLOCK, BLOCK) pixels to (..., BANDS, BANDS)."""
    return AVERAGES @ np.square(scipy.fft.dctn(blocks, norm="ortho", axes=(-2, -1))) @ AVERAGES.T
