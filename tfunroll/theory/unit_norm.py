"""The residual and the Jacobian of a denoiser whose output is scaled to unit norm.

Mardani et al., "Degrees of Freedom Analysis of Unrolled Neural Networks".
"""

import numpy as np
from numpy.typing import ArrayLike

from tfunroll.errors import InputError


def unit_norm_rss(y: ArrayLike, h: ArrayLike, sigma: float) -> float:
    """E RSS = nσ² + 2(1 − E yᵀh), with the mean over a batch of inputs y and outputs h for E.

    The identity needs ‖h‖ = 1, which is checked, and clean signals with ‖x‖ = 1, which cannot be.
    """
    y, h = np.asarray(y, dtype=float), np.asarray(h, dtype=float)
    if y.shape != h.shape or y.ndim < 2 or not y.size:
        raise InputError(f"y and h must be batches of one shape, got {y.shape} and {h.shape}")
    if not sigma >= 0:
        raise InputError(f"sigma must be at least 0, got {sigma}")
    y, h = y.reshape(len(y), -1), h.reshape(len(h), -1)
    if not np.allclose(np.linalg.norm(h, axis=1), 1, atol=1e-4):
        raise InputError("every output h must have unit norm")
    return float(y.shape[1] * sigma**2 + 2 * (1 - np.vecdot(y, h).mean()))


def unit_norm_jacobian(jacobian: ArrayLike, y: ArrayLike) -> np.ndarray:
    """The Jacobian (I − hhᵀ)J / ‖Jy‖ of h = Jy / ‖Jy‖, for J of shape (batch, n, n).

    J must come from a network without biases, whose output is Jy.
    """
    j, y = np.asarray(jacobian, dtype=float), np.asarray(y, dtype=float)
    if y.ndim < 2 or not y.size or j.shape != (len(y), y[0].size, y[0].size):
        raise InputError(f"expected an n×n Jacobian for each input, got {j.shape} for {y.shape}")
    output = j @ y.reshape(len(y), -1, 1)
    norm = np.linalg.norm(output, axis=1, keepdims=True)
    if not norm.all():
        raise InputError("an output is zero, so it cannot be scaled to unit norm")
    h = output / norm
    return (j - h @ (h.mT @ j)) / norm
