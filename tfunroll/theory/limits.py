"""A symmetric unit's exact Jacobian, and where it tends as the iterations go on.

Mardani et al., "Degrees of Freedom Analysis of Unrolled Neural Networks", with the corrections in
docs/papers.md. The matrices are explicit, so n should be at most a few thousand.
"""

import numpy as np
from numpy.typing import ArrayLike

from tfunroll.errors import InputError
from tfunroll.layers.symmetric import SymmetricUnit
from tfunroll.theory.gram import activation_masks, analysis_matrix


def exact_jacobian(layer: SymmetricUnit, y: ArrayLike) -> np.ndarray:
    """J for each input in the batch y, (batch, n, n). The output is Jy, and DOF = tr J.

    From J = I, each iteration does J ← (I − WᵀDₜW)(αI + (1 − α)J).
    """
    masks = activation_masks(layer, y)
    w = analysis_matrix(layer, np.shape(y)[1:])
    jacobian = identity = np.eye(w.shape[1])
    for mask in masks.swapaxes(0, 1):
        jacobian = layer.alpha * identity + (1 - layer.alpha) * jacobian
        jacobian = jacobian - w.T @ (mask[..., None] * (w @ jacobian))
    return jacobian


def limiting_jacobian(layer: SymmetricUnit, y: ArrayLike) -> np.ndarray:
    """The limit of J, (batch, n, n), if the units S of the last mask were to fire for ever.

    That the masks have settled is an assumption; it is not checked. Without a consistency step the
    limit is (I − W_S⁺W_S)J, which remembers earlier masks, so its trace need not be n − rank W_S.
    With one it is α(I − (1 − α)M)⁻¹M, where M = I − W_SᵀW_S.
    """
    last_masks = activation_masks(layer, y)[:, -1]
    w = analysis_matrix(layer, np.shape(y)[1:])
    limits = np.stack([linear_limit(w[mask], layer.alpha) for mask in last_masks])
    return limits if layer.alpha else limits @ exact_jacobian(layer, y)


def linear_limit(w: ArrayLike, alpha: float = 0.0) -> np.ndarray:
    """The limit of J when there is no relu, for an (ℓ, n) matrix W.

    (I − WᵀW)^T tends to I − W⁺W, the projector onto the null space of W, if and only if ‖W‖² < 2.
    With a consistency step, the direction with singular value s ends with the gain
    α(1 − s²) / (α + (1 − α)s²), and the condition relaxes to (1 − α)(‖W‖² − 1) < 1.
    """
    w = np.asarray(w)
    if w.ndim != 2 or np.iscomplexobj(w) or not np.isfinite(w).all():
        raise InputError(f"W must be a real, finite matrix, got {w.dtype} of shape {w.shape}")
    if not 0 <= alpha <= 1:
        raise InputError(f"alpha must be between 0 and 1, got {alpha}")
    _, s, directions = np.linalg.svd(w, full_matrices=False)
    norm = s.max(initial=0)
    if (1 - alpha) * (norm**2 - 1) >= 1:
        most = 1 + 1 / (1 - alpha)
        raise InputError(f"the iteration converges only if ‖W‖² < {most:g}, got {norm**2:g}")
    # Singular values at the level of rounding belong to the null space.
    rank = np.count_nonzero(s > norm * max(w.shape) * np.finfo(s.dtype).eps)
    power, directions = s[:rank] ** 2, directions[:rank]
    removed = power / (alpha + (1 - alpha) * power)
    return np.eye(w.shape[1]) - (directions.T * removed) @ directions


def best_linear_dof(eigenvalues: ArrayLike, sigma: float, units: int) -> int:
    """DOF = n − min(ℓ, #{λᵢ < σ²}) of the projector I − W⁺W with the least risk, W having ℓ rows.

    `eigenvalues` are the λᵢ of the clean signal's E xxᵀ. Removing a direction costs λᵢ of signal
    and saves σ² of noise, and each row of W can remove one.
    """
    eigenvalues = np.asarray(eigenvalues)
    if eigenvalues.ndim != 1 or not np.isfinite(eigenvalues).all():
        raise InputError(f"eigenvalues must be a finite vector, got shape {eigenvalues.shape}")
    if not (sigma >= 0 and units >= 0):
        raise InputError(f"sigma and units must be at least 0, got {sigma} and {units}")
    return len(eigenvalues) - min(units, int(np.sum(eigenvalues < sigma**2)))
