"""A tight Gabor frame, as matrix products."""

import keras
import numpy as np
from keras import ops

from tfunroll.types import Array, Tensor

OVERLAP = 4


def gabor_atoms(window: int) -> Array:
    """(samples, atoms): Hann-windowed cosines, then sines, half a bin off the DFT's frequencies.

    No atom is zero, and shifts of them by a quarter of the window are a tight frame with bound 1.
    """
    times, bins = np.arange(window) + 0.5, np.arange(window // 2) + 0.5
    hann = np.sin(np.pi * times / window) ** 2
    hann *= np.sqrt(2 / OVERLAP / np.sum(hann**2))
    phases = 2 * np.pi * np.outer(times - window / 2, bins) / window
    return (hann[:, None] * np.hstack([np.cos(phases), np.sin(phases)])).astype(np.float32)


class GaborFrame:
    """Φ and Φᵀ for circular signals of `length` samples, with ΦᵀΦ = I.

    Coefficients are (count, steps, 2, bins), with a cosine and a sine for each bin. At these sizes
    a matrix product is about as quick as an FFT, has a quick gradient, and works in bfloat16.
    """

    def __init__(self, window: int, length: int) -> None:
        self.window = window
        self.length = length
        self.hop = window // OVERLAP
        self.steps = length // self.hop
        self.lead = (window - self.hop) // 2
        self.atoms = gabor_atoms(window)

    def analyse(self, signals: Tensor) -> Tensor:
        wrapped = ops.concatenate([signals[:, -self.lead :], signals, signals[:, : self.lead]], 1)
        hops = ops.reshape(wrapped, (-1, self.steps + OVERLAP - 1, self.hop))
        pieces = ops.concatenate([hops[:, at : at + self.steps] for at in range(OVERLAP)], -1)
        coefficients = ops.matmul(ops.reshape(pieces, (-1, self.window)), _like(self.atoms, pieces))
        return ops.reshape(coefficients, (-1, self.steps, 2, self.window // 2))

    def synthesise(self, coefficients: Tensor) -> Tensor:
        flat = ops.reshape(coefficients, (-1, self.window))
        quarters = ops.split(ops.matmul(flat, _like(self.atoms.T, flat)), OVERLAP, axis=-1)
        return sum(
            ops.roll(ops.reshape(quarter, (-1, self.length)), at * self.hop - self.lead, axis=1)
            for at, quarter in enumerate(quarters)
        )


def _like(values: Array, other: Tensor) -> Tensor:
    return ops.cast(values, keras.backend.standardize_dtype(other.dtype))
