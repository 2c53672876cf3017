"""Pictures of sound."""

import librosa
import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from tfunroll.evaluation.speech import snr
from tfunroll.types import Array

FFT_SIZE = 1024
RANGE_DB = 70


def spectrograms(clips: dict[str, Array]) -> dict[str, Array]:
    """(frequency, time) in dB below the first clip's peak, with the highest frequency on top."""
    magnitudes = {
        name: np.abs(librosa.stft(_long_enough(clip), n_fft=FFT_SIZE, hop_length=64))[::-1]
        for name, clip in clips.items()
    }
    peak = next(iter(magnitudes.values())).max()
    return {
        name: librosa.amplitude_to_db(magnitude / peak, top_db=None)
        for name, magnitude in magnitudes.items()
    }


def in_colour(decibels: Array) -> Array:
    return colormaps["magma"](1 + decibels / RANGE_DB, bytes=True)[..., :3]


def with_snr(original: Array, decoded: dict[str, Array]) -> dict[str, Array]:
    """The original and its copies, whose titles now say how close they are."""
    energy = np.sum(np.square(original), dtype=float)
    return {"Original": original} | {
        f"{title}: {snr(energy, np.sum(np.square(clip - original), dtype=float)):.1f} dB": clip
        for title, clip in decoded.items()
    }


def spectrogram_figure(clips: dict[str, Array], rate: int) -> Figure:
    """Titled clips in two columns, on one scale."""
    rows = -(-len(clips) // 2)
    figure = Figure((8, 2.7 * rows), layout="constrained")
    for place, (title, decibels) in enumerate(spectrograms(clips).items(), 1):
        axes = figure.add_subplot(rows, 2, place)
        extent = 0, len(clips[title]) / rate, 0, rate / 2000
        image = axes.imshow(decibels, "magma", aspect="auto", vmin=-RANGE_DB, vmax=0, extent=extent)
        axes.set(xlabel="seconds", ylabel="kHz")
        axes.set_title(title, size=11)
    figure.colorbar(image, ax=figure.axes, label="dB below the original's peak", aspect=30)
    return figure


def _long_enough(clip: Array) -> Array:
    return librosa.util.fix_length(clip, size=max(len(clip), FFT_SIZE))
