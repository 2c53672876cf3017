"""Degrees of freedom of a symmetric unit, estimated from which of its units fire.

Mardani et al., "Degrees of Freedom Analysis of Unrolled Neural Networks". The error bound here
replaces the published one, which has counter-examples; docs/papers.md gives both.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from tfunroll.errors import InputError
from tfunroll.layers.symmetric import SymmetricUnit
from tfunroll.theory.gram import activation_masks, incoherence, squared_row_norms


@dataclass(frozen=True, eq=False)
class DofSurrogate:
    """For each input of a batch, |tr J − surrogate| ≤ bound, up to rounding.

    Attributes:
        surrogate: The estimate of tr J, (batch,).
        bound: The most that it can be wrong by, (batch,). Above n, the estimate says nothing.
        incoherence: μ, the largest off-diagonal magnitude in WWᵀ.
        masks: The diagonal of each Dₜ, (batch, T, ℓ).
        squared_row_norms: The diagonal B of WWᵀ, (ℓ,).
    """

    surrogate: np.ndarray
    bound: np.ndarray
    incoherence: float
    masks: np.ndarray = field(repr=False)
    squared_row_norms: np.ndarray = field(repr=False)

    @property
    def sparsity(self) -> np.ndarray:
        """tr Dₜ, the number of units that fire in each iteration, (batch, T)."""
        return self.masks.sum(axis=2)

    def path_sparsity(self, path: Iterable[int]) -> np.ndarray:
        """p_I = tr(B^|I| ∏ Dₜ) over the iterations t in `path`, counted from 0; (batch,)."""
        steps, last = list(path), self.masks.shape[1] - 1
        if not steps or len(set(steps) & set(range(last + 1))) != len(steps):
            raise InputError(f"a path is one or more distinct iterations 0 to {last}, got {steps}")
        return self.masks[:, steps].all(axis=1) @ self.squared_row_norms ** len(steps)


def dof_surrogate(layer: SymmetricUnit, y: ArrayLike) -> DofSurrogate:
    """Estimate tr J for each input in the batch y, and bound the estimate's error.

    The surrogate is tr J with the off-diagonal of WWᵀ set to zero. Without a consistency step,

        surrogate = n + Σ_I (−1)^|I| p_I = n − ℓ + Σᵢ (1 − bᵢ)^kᵢ,

    where I runs over the 2^T − 1 paths and unit i fires kᵢ times. With one, each power becomes the
    result of qᵢ ← (1 − bᵢDₜ,ᵢᵢ)(α + (1 − α)qᵢ), from qᵢ = 1. It is exact if T = 1 or μ = 0.
    """
    y = np.asarray(y)
    masks = activation_masks(layer, y)
    b, mu = squared_row_norms(layer, y.shape[1:]), incoherence(layer, y.shape[1:])
    q = np.ones((len(y), len(b)))
    for mask in masks.swapaxes(0, 1):
        q = (1 - b * mask) * (layer.alpha + (1 - layer.alpha) * q)
    epsilon = mu * masks.sum(axis=2).max(axis=1)
    return DofSurrogate(
        surrogate=y[0].size + (q - 1).sum(axis=1),
        bound=_bound(epsilon, max(1.0, b.max() - 1), layer.iterations, layer.alpha),
        incoherence=mu,
        masks=masks,
        squared_row_norms=b,
    )


def _bound(epsilon: np.ndarray, c: float, iterations: int, alpha: float) -> np.ndarray:
    """The terms of order two and up in ε of r, where r ← (c + ε)(α + (1 − α)r) from r = 1.

    For α = 0 that is (c + ε)^T − c^T − Tεc^(T−1). Tracking the orders apart avoids the
    subtraction, which would round a small bound to zero or below.
    """
    zeroth, first, rest = np.ones_like(epsilon), np.zeros_like(epsilon), np.zeros_like(epsilon)
    keep = 1 - alpha
    # Infinity is still a true bound, and ε = 0 gives 0 even if c^T overflows.
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(iterations):
            zeroth, first, rest = alpha + keep * zeroth, keep * first, keep * rest
            rest = (c + epsilon) * rest + epsilon * first
            first = c * first + epsilon * zeroth
            zeroth = c * zeroth
    return np.where(epsilon > 0, rest, 0)
