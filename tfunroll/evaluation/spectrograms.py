"""Pictures of sound."""

from pathlib import Path

import librosa
import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from tfunroll.io import atomic_path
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


def save_spectrograms(path: Path, clips: dict[str, Array], rate: int) -> None:
    """Titled clips in a row, on one scale."""
    figure = Figure((3.4 * len(clips) + 1, 3.6), layout="constrained")
    panels = figure.subplots(1, len(clips), sharey=True)
    for axes, (title, decibels) in zip(panels, spectrograms(clips).items(), strict=True):
        extent = 0, len(clips[title]) / rate, 0, rate / 2000
        image = axes.imshow(decibels, "magma", aspect="auto", vmin=-RANGE_DB, vmax=0, extent=extent)
        axes.set(title=title, xlabel="seconds")
    panels[0].set_ylabel("kHz")
    figure.colorbar(image, label="dB")
    with atomic_path(path) as draft:
        figure.savefig(draft, dpi=100)


def _long_enough(clip: Array) -> Array:
    return librosa.util.fix_length(clip, size=max(len(clip), FFT_SIZE))
