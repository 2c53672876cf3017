"""Classical decoders of compressed speech. Each maps (count, m) measurements to (count, n)."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.linalg import solve, toeplitz
from scipy.signal.windows import hann
from threadpoolctl import threadpool_limits

from tfunroll.types import Array

WINDOW, HOP = 384, 96
OVERLAP = WINDOW // HOP
BATCH = 96
"""Frames decoded at once. Fewer slow the matrix products, and more leave the cache."""


class Lmmse:
    """The best linear decoder of a stationary signal: x = CAᵀ(ACAᵀ + σ²I)⁻¹y."""

    def __init__(self, matrix: Array, autocovariance: Array, sigma: float = 0.0) -> None:
        seen = matrix @ toeplitz(autocovariance.astype(np.float64))
        gram = seen @ matrix.T + sigma**2 * np.eye(len(matrix))
        self.gain = solve(gram, seen, assume_a="pos").astype(np.float32)

    def __call__(self, measurements: Array) -> Array:
        return measurements @ self.gain


class WeightedGabor:
    """ADMM for the least weighted ℓ₁ norm of the STFT subject to Ax = y, with reweighting.

    A frequency's weight is the mean spectrum to the power −1/4. After 30, 50 and 70 in 100 of the
    iterations, the weights of large coefficients are lowered.
    """

    def __init__(
        self, matrix: Array, autocovariance: Array, iterations: int = 100, threshold: float = 20.0
    ) -> None:
        self.matrix = np.asarray(matrix, np.float32)
        self.inverse = np.linalg.pinv(matrix.astype(np.float64)).T.astype(np.float32)
        self.iterations = iterations
        self.threshold = threshold
        self.window = hann(WINDOW, sym=False).astype(np.float32)
        lags = np.zeros(WINDOW)
        lags[: len(autocovariance)] = autocovariance[:WINDOW]
        lags *= np.correlate(self.window, self.window, "full")[WINDOW - 1 :]
        weights = (2 * fft.rfft(lags).real - lags[0]) ** -0.25
        self.weights = (weights / np.median(weights)).astype(np.float32)

    def __call__(self, measurements: Array, threads: int = 1) -> Array:
        starts = range(BATCH, len(measurements), BATCH)
        batches = np.split(np.asarray(measurements, np.float32), starts)
        with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
            return np.concatenate(list(pool.map(self._decode, batches)))

    def _decode(self, measurements: Array) -> Array:
        length = self.matrix.shape[1]
        estimate = measurements @ self.inverse
        # ‖y‖/√n for the usual matrix, and the same for any multiple of it.
        gain = np.linalg.norm(self.matrix)
        level = self.threshold * np.linalg.norm(measurements, axis=1)[:, None, None] / gain + 1e-30
        thresholds = first = level * self.weights
        reweightings = [self.iterations * share // 100 for share in (30, 50, 70)]
        dual, previous = np.zeros(1, np.complex64), np.zeros_like(estimate)
        for iteration in range(self.iterations):
            coefficients = self._analyse(estimate)
            if iteration in reweightings:
                thresholds = first / (1 + np.abs(coefficients) / level)
            coefficients += dual
            share = np.maximum(np.abs(coefficients), thresholds)
            dual = np.multiply(coefficients, np.divide(thresholds, share, share), coefficients)
            # The frame is tight, so Φ⁺(a − 2u) needs only the transform of the new u.
            removed = self._synthesise(dual, length)
            estimate, previous = estimate + previous - 2 * removed, removed
            estimate += (measurements - estimate @ self.matrix.T) @ self.inverse
        return estimate

    def _analyse(self, frames: Array) -> Array:
        lead = WINDOW - HOP
        padded = np.pad(frames, [(0, 0), (lead, lead + -frames.shape[1] % HOP)])
        return fft.rfft(sliding_window_view(padded, WINDOW, axis=1)[:, ::HOP] * self.window)

    def _synthesise(self, coefficients: Array, length: int) -> Array:
        pieces = fft.irfft(coefficients)
        pieces *= self.window * np.float32(HOP / np.sum(self.window**2))
        count, steps, _ = pieces.shape
        hops = pieces.reshape(count, steps, OVERLAP, HOP)
        total = sum(hops[:, OVERLAP - 1 - at : steps - at, at] for at in range(OVERLAP))
        return np.reshape(total, (count, -1))[:, :length]
