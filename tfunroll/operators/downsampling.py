"""Shrinking by a whole factor, the operator of super-resolution."""

import math

import numpy as np
from keras import ops

from tfunroll.errors import InputError
from tfunroll.operators.base import Operator
from tfunroll.types import Tensor

LARGEST_FACTOR = 4
_OFFSETS = np.arange(-2 * LARGEST_FACTOR, 3 * LARGEST_FACTOR, dtype="int32")
"""The fine pixels that a coarse one may draw on, counted from the first of its block."""


class Downsampling(Operator):
    """Antialiased bicubic shrinking, as by MATLAB's `imresize`, or with `box` the mean of blocks.

    The image's sides must divide by `factor`, which is at most 4. Both arguments may be tensors.
    """

    def __init__(self, factor: Tensor, box: Tensor = False) -> None:
        if isinstance(factor, int) and not 1 <= factor <= LARGEST_FACTOR:
            raise InputError(f"the factor must be from 1 to {LARGEST_FACTOR}, not {factor}")
        self.factor = factor
        width = ops.cast(factor, "float32")
        distance = ops.abs(ops.subtract(_OFFSETS.astype("float32"), (width - 1) / 2)) / width
        self.taps = ops.where(box, ops.cast(distance < 0.5, "float32"), _cubic(distance)) / width

    def forward(self, image: Tensor) -> Tensor:
        sides = (side // self.factor for side in ops.shape(image)[1:3])
        return _separable(image, *map(self._matrix, sides))

    def adjoint(self, measurement: Tensor) -> Tensor:
        matrices = map(self._matrix, ops.shape(measurement)[1:3])
        return _separable(measurement, *map(ops.transpose, matrices))

    def start(self, measurement: Tensor) -> Tensor:
        """Bicubic interpolation, or repeated pixels."""
        return self.adjoint(measurement) * ops.cast(self.factor**2, "float32")

    def correction(self, residual: Tensor, weight: Tensor) -> Tensor:
        """Exact: the filter is symmetric and borders are mirrored, so the DCT diagonalises ΦΦᵀ."""
        sides = ops.shape(residual)[1:3]
        cosines = list(map(_cosines, sides))
        shrunk = [ops.matmul(c, self._matrix(side)) for c, side in zip(cosines, sides, strict=True)]
        down, across = (ops.sum(ops.square(matrix), axis=1) for matrix in shrunk)
        residual = _separable(residual, *cosines)
        eigenvalues = down[:, None, None] * across[:, None]
        return _separable(residual / (eigenvalues + weight), *map(ops.transpose, shrunk))

    def _matrix(self, coarse: Tensor) -> Tensor:
        """Φ along one side: (coarse, fine)."""
        fine = coarse * self.factor
        rows = ops.arange(coarse, dtype="int32")[:, None]
        unfolded = ops.mod(rows * self.factor + _OFFSETS, 2 * fine)
        entries = rows * fine + ops.minimum(unfolded, 2 * fine - 1 - unfolded)
        flat = ops.segment_sum(
            ops.tile(self.taps, [coarse]), ops.reshape(entries, [-1]), num_segments=coarse * fine
        )
        return ops.reshape(flat, (coarse, fine))


def _cubic(distance: Tensor) -> Tensor:
    """Keys's kernel, with a = −0.5."""
    near = (1.5 * distance - 2.5) * distance**2 + 1
    far = ((-0.5 * distance + 2.5) * distance - 4) * distance + 2
    return ops.where(distance <= 1, near, ops.where(distance < 2, far, 0.0))


def _cosines(length: Tensor) -> Tensor:
    """The orthonormal DCT-II."""
    index = ops.arange(length, dtype="int32")
    # Reducing the phase in integers keeps long sides accurate in float32.
    phase = ops.cast(ops.mod(index[:, None] * (2 * index + 1), 4 * length), "float32")
    size = ops.cast(length, "float32")
    gain = ops.sqrt(ops.where(index[:, None] > 0, 2.0, 1.0) / size)
    return gain * ops.cos(phase * (math.pi / 2) / size)


def _separable(images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """rows · image · columnsᵀ. Dense products cost little beside the network, at any size."""
    planes = ops.transpose(images, (0, 3, 1, 2))
    planes = ops.matmul(rows, ops.matmul(planes, ops.transpose(columns)))
    return ops.transpose(planes, (0, 2, 3, 1))
