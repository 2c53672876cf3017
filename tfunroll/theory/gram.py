"""A symmetric unit in NumPy: its masks, its matrix W, and the entries of the Gram matrix WWᵀ.

Everywhere, `shape` is that of one input, and rows are ordered like the flattened masks.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from tfunroll.errors import InputError
from tfunroll.layers.symmetric import SymmetricConv2D, SymmetricDense, SymmetricUnit


def activation_masks(layer: SymmetricUnit, y: ArrayLike) -> np.ndarray:
    """The diagonals of D₁ … D_T for a batch y, as booleans of shape (batch, T, ℓ)."""
    y = np.asarray(y)
    if not y.size or np.iscomplexobj(y) or not np.isfinite(y).all():
        raise InputError("y must be real, finite and not empty")
    _prepare(layer, y.shape)
    output, masks = layer.unroll(y)
    if not np.isfinite(_float64(output)).all():
        raise InputError(f"{layer.name} overflowed on this input; it is stable when ‖W‖² ≤ 2")
    return ops.convert_to_numpy(masks).reshape(len(y), layer.iterations, -1)


def analysis_matrix(layer: SymmetricUnit, shape: Sequence[int]) -> np.ndarray:
    """W as an explicit (ℓ, n) matrix. For a convolution, this suits small images only."""
    _prepare(layer, (1, *shape))
    if isinstance(layer, SymmetricDense):
        return _float64(ops.cast(layer.kernel, layer.compute_dtype)).T
    n = math.prod(shape)
    impulses = ops.reshape(ops.eye(n, dtype=layer.compute_dtype), (n, *shape))
    return _float64(layer.analyse(impulses)).reshape(n, -1).T


def squared_row_norms(layer: SymmetricUnit, shape: Sequence[int]) -> np.ndarray:
    """The diagonal of WWᵀ: bᵢ = ‖row i‖², of shape (ℓ,)."""
    small = _representative(layer, shape)
    norms = np.square(analysis_matrix(layer, small)).sum(axis=1).reshape(*small[:-1], -1)
    # The small image's middle row and column stand for the whole interior.
    for axis, (side, kept) in enumerate(zip(shape[:-1], small[:-1], strict=True)):
        repeats = np.ones(kept, dtype=int)
        repeats[kept // 2] += side - kept
        norms = norms.repeat(repeats, axis=axis)
    return norms.ravel()


def incoherence(layer: SymmetricUnit, shape: Sequence[int]) -> float:
    """μ = max |(WWᵀ)ᵢⱼ| over i ≠ j. Rows are not normalised, and a single row gives 0."""
    w = analysis_matrix(layer, _representative(layer, shape))
    # With circular padding every pixel's rows are shifts of the first pixel's.
    circular = isinstance(layer, SymmetricConv2D) and layer.padding == "circular"
    rows = w[: layer.filters] if circular else w
    mu, step = 0.0, 256  # in strips, because WWᵀ can take gigabytes
    for start in range(0, len(rows), step):
        strip = rows[start : start + step] @ w.T
        np.fill_diagonal(strip[:, start:], 0)
        mu = max(mu, float(np.abs(strip).max()))
    return mu


def _representative(layer: SymmetricUnit, shape: Sequence[int]) -> tuple[int, ...]:
    """A small shape with the same values in WWᵀ.

    A side of 2k − 1 holds every way in which two k×k windows can meet each other and a border.
    """
    _prepare(layer, (1, *shape))
    return (*(min(side, 2 * layer.kernel_size - 1) for side in shape[:-1]), shape[-1])


def _prepare(layer: SymmetricUnit, batch_shape: tuple[int, ...]) -> None:
    if not isinstance(layer, SymmetricUnit):
        raise InputError(f"expected SymmetricDense or SymmetricConv2D, got {type(layer).__name__}")
    if any(side < 1 for side in batch_shape):
        raise InputError(f"every side must be positive, got shape {batch_shape[1:]}")
    layer.ensure_built(batch_shape)
    if not np.isfinite(_float64(layer.kernel)).all():
        raise InputError(f"{layer.name} has weights that are not finite")


def _float64(tensor: Any) -> np.ndarray:
    return np.asarray(ops.convert_to_numpy(tensor), dtype=np.float64)
