"""Scoring decoders of compressed speech, on independent frames."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tfunroll.types import Array

Decode = Callable[[Array], Array]
"""From (count, m) measurements to (count, n) frames."""

CHUNK = 4096


def noisy_measurements(
    samples: Array, indices: Array, matrix: Array, sigma: float, seed: int = 0
) -> Array:
    """y = Ax + e for some of the frames. A frame's noise depends only on its index and `seed`."""
    noise = [np.random.default_rng([seed, at]).normal(0, sigma, len(matrix)) for at in indices]
    return samples[indices] @ matrix.T + np.array(noise, np.float32)


def snr(energy: float, error: float) -> float:
    """10 log₁₀(Σ‖x‖² / Σ‖x̂ − x‖²)."""
    return 10 * math.log10(max(energy, 1e-300) / max(error, 1e-300))


def score(
    decode: Decode,
    samples: Array,
    matrix: Array,
    sigma: float,
    seed: int = 0,
    indices: Array | None = None,
) -> dict[str, Any]:
    """The SNR pooled over the frames, or over those at `indices`, and the MSE per sample."""
    indices = np.arange(len(samples)) if indices is None else indices
    energy = error = 0.0
    for chunk in np.split(indices, range(CHUNK, len(indices), CHUNK)):
        clean = samples[chunk].astype(np.float64)
        decoded = decode(noisy_measurements(samples, chunk, matrix, sigma, seed))
        energy, error = energy + np.sum(clean**2), error + np.sum((decoded - clean) ** 2)
    return {
        "frames": len(indices),
        "sigma": sigma,
        "snr": round(snr(energy, error), 4),
        "mse": float(f"{error / len(indices) / samples.shape[1]:.5g}"),
    }
