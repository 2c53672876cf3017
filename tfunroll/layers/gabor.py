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
    Cosines are even about the window's centre and sines are odd, so folding it halves the products.
    """

    def __init__(self, window: int, length: int) -> None:
        self.window = window
        self.length = length
        self.hop = window // OVERLAP
        self.steps = length // self.hop
        self.lead = (window - self.hop) // 2
        self.cosines, self.sines = np.split(gabor_atoms(window)[window // 2 :], 2, axis=1)

    def analyse(self, signals: Tensor) -> Tensor:
        wrapped = ops.concatenate([signals[:, -self.lead :], signals, signals[:, : self.lead]], 1)
        hops = ops.reshape(wrapped, (-1, self.steps + OVERLAP - 1, self.hop))
        mirrored = ops.flip(hops, axis=2)
        # Each half of a window, from its centre outwards.
        left, right = (
            ops.concatenate([source[:, at : at + self.steps] for at in quarters], -1)
            for source, quarters in ((mirrored, (1, 0)), (hops, (2, 3)))
        )
        parts = [_times(right + left, self.cosines), _times(right - left, self.sines)]
        return ops.reshape(ops.stack(parts, axis=1), (-1, self.steps, 2, self.window // 2))

    def synthesise(self, coefficients: Tensor) -> Tensor:
        cosines, sines = ops.unstack(coefficients, 2, axis=2)
        even, odd = _times(cosines, self.cosines.T), _times(sines, self.sines.T)
        halves = ops.flip(even - odd, axis=1), even + odd
        quarters = [quarter for half in halves for quarter in ops.split(half, 2, axis=1)]
        return sum(
            ops.roll(ops.reshape(quarter, (-1, self.length)), at * self.hop - self.lead, axis=1)
            for at, quarter in enumerate(quarters)
        )


def _times(values: Tensor, atoms: Array) -> Tensor:
    """With the leading axes as one."""
    flat = ops.reshape(values, (-1, len(atoms)))
    return ops.matmul(flat, ops.cast(atoms, keras.backend.standardize_dtype(values.dtype)))
