"""Where U-ADMM-DAD and ISTA-net begin: the first analysis operator, and the threshold."""

import math

import numpy as np
from keras import ops
from scipy.linalg import toeplitz

from tfunroll.evaluation.speech import score
from tfunroll.layers.gabor import gabor_atoms
from tfunroll.models.speech import SpeechDecoder
from tfunroll.training.speech.corpus import SpeechCorpus
from tfunroll.types import Array

STARTS = ("random", "whitening", "gabor")
SMALL_SCALE = 0.01
"""With ΦᵀΦ this far below AᵀA, each layer nearly projects onto Ax = y."""
WINDOW = 384
TUNING_FRAMES = 128


def analysis_operator(
    start: str, rows: int, autocovariance: Array, scale: float | None, seed: int
) -> Array:
    """Φ, for which the eigenvalues of ΦᵀΦ have the mean `scale`.

    `random` is the paper's N(0, 2/n), whose scale is 2N/n. `whitening` is random rows times
    C^(−1/2), so the first estimate is nearly LMMSE. `gabor` is Gabor atoms times C^(−1/4).
    """
    length = len(autocovariance)
    if start == "gabor":
        frame = _gabor_frame(rows, length)
    else:
        frame = np.random.default_rng(seed).standard_normal((rows, length), np.float32)
    if start != "random":
        variances, directions = np.linalg.eigh(toeplitz(autocovariance / autocovariance[0]))
        power = -1 / 2 if start == "whitening" else -1 / 4
        frame = frame @ ((directions * variances**power) @ directions.T).astype(np.float32)
    scale = scale or (2 * rows / length if start == "random" else SMALL_SCALE)
    return frame * math.sqrt(scale * length / np.sum(frame**2, dtype=np.float64))


def tuned_threshold(decoder: SpeechDecoder, corpus: SpeechCorpus, sigma: float) -> float:
    """The power of 2 with which the untrained decoder validates best."""
    solver, matrix, factors = decoder.solver, decoder.matrix.numpy(), decoder.factorise()
    frames, indices = corpus.validation.samples, corpus.validation.spread(TUNING_FRAMES)

    def decode(measurements: Array) -> Array:
        return ops.convert_to_numpy(solver(measurements, factors))

    def snr(threshold: float) -> float:
        solver.threshold = threshold
        return score(decode, frames, matrix, sigma, 0, indices)["snr"]

    loudness = round(math.log2(corpus.autocovariance[0]) / 2)
    return max((2.0**power for power in range(loudness - 9, loudness + 2)), key=snr)


def _gabor_frame(rows: int, length: int) -> Array:
    """Atoms at evenly spaced times, cut off at the frame's edges."""
    window = min(WINDOW, length // 2)
    atoms, steps = gabor_atoms(window).T, math.ceil(rows / window)
    frame = np.zeros((steps, window, length + window), np.float32)
    for step, offset in enumerate(np.linspace(0, length, steps).astype(int)):
        frame[step, :, offset : offset + window] = atoms
    kept = np.linspace(0, steps * window, rows, endpoint=False).astype(int)
    return frame.reshape(steps * window, -1)[kept, window // 2 : window // 2 + length]
