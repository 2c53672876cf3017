"""A synthetic voice, for trying things out with no recordings."""

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.signal import iirpeak, lfilter

from tfunroll.types import Array

FORMANTS = np.array([[300, 850], [900, 2200], [2300, 3000]])
"""The ranges of a vowel's first three resonances, in hertz."""


def synthetic_voice(seconds: float, rate: int = 8000, speaker: int = 0) -> Array:
    """Vowels, hisses and pauses from a source-filter model. Each speaker has a pitch of their own.

    >>> synthetic_voice(0.5).shape
    (4000,)
    """
    rng = np.random.default_rng(speaker)
    pitch, length = rng.uniform(85, 240), round(seconds * rate)
    voice, start = np.zeros(length), 0
    while start < length:
        size = int(rng.uniform(0.08, 0.3) * rate)
        sound = _vowel(size, pitch, rate, rng) if rng.random() < 0.75 else _hiss(size, rate, rng)
        sound *= np.sqrt(np.hanning(size)) * rng.uniform(0.3, 1)
        voice[start : start + size] += sound[: length - start]
        start += int(size * rng.uniform(0.8, 1.3))
    return (0.08 * voice + rng.normal(0, 5e-4, length)).astype(np.float32)


def _vowel(size: int, pitch: float, rate: int, rng: np.random.Generator) -> Array:
    melody = PchipInterpolator([0, size / 2, size], pitch * np.exp(rng.normal(0, 0.06, 3)))
    phase = 2 * np.pi * np.cumsum(melody(np.arange(size))) / rate
    orders = np.arange(1, int(0.4 * rate / pitch))
    source = np.cos(np.outer(phase, orders)) @ orders**-0.8 + rng.normal(0, 0.05, size)
    resonances = rng.uniform(*FORMANTS.T)
    sound = sum(lfilter(*iirpeak(hertz, hertz / 120, rate), source) for hertz in resonances)
    return sound / np.std(sound)


def _hiss(size: int, rate: int, rng: np.random.Generator) -> Array:
    return 0.3 * lfilter(*iirpeak(rng.uniform(2000, 3500), 3, rate), rng.normal(size=size))
