"""Reading, resampling and writing audio, a few seconds at a time.

A block is float32 of shape (samples, channels), with 1 as full scale.
"""

import itertools
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import librosa
import numpy as np
import soundfile

from tfunroll.errors import InputError
from tfunroll.io.atomic import atomic_path
from tfunroll.io.blocks import windows
from tfunroll.io.paths import check_destination, check_file
from tfunroll.io.reporting import one_line_errors
from tfunroll.types import Array

READ = (".wav", ".flac", ".ogg", ".opus", ".mp3", ".sph", ".aif", ".aiff", ".au")
WRITTEN = {".wav": "FLOAT", ".flac": "PCM_24"}
RATES = range(1000, 384_001)
MAX_CHANNELS = 32
LARGEST = 1e15
BLOCK_SECONDS = 8


@dataclass(frozen=True)
class Shape:
    """What a recording must keep: its rate, its samples per channel and its channels."""

    rate: int
    length: int
    channels: int

    def __post_init__(self) -> None:
        if self.rate not in RATES:
            raise InputError(f"its rate is {self.rate} Hz; expected {RATES[0]} to {RATES[-1]}")
        if not 0 < self.channels <= MAX_CHANNELS:
            raise InputError(f"it has {self.channels} channels; expected 1 to {MAX_CHANNELS}")
        if self.length <= 0:
            raise InputError("it has no samples")

    def length_at(self, rate: int) -> int:
        return -(-self.length * rate // self.rate)


class AudioFile:
    """A recording on disk. Its `shape` is the header's until `blocks` has counted the samples."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        with self._errors():
            check_file(self.path)
            header = soundfile.info(self.path)
            self.shape = Shape(header.samplerate, header.frames, header.channels)

    def blocks(self, rate: int) -> Iterator[Array]:
        return resampled(self._decoded(), self.shape.rate, rate)

    def _decoded(self) -> Iterator[Array]:
        rate, length = self.shape.rate, 0
        with self._errors():
            for start in itertools.count(0, BLOCK_SECONDS):
                # An MP3 decodes wrongly just after a seek, so reading starts a second early.
                lead = min(start, 1)
                samples, _ = librosa.load(
                    soundfile.SoundFile(self.path),
                    sr=None,
                    mono=False,
                    offset=start - lead,
                    duration=lead + BLOCK_SECONDS,
                )
                block = np.atleast_2d(samples).T[lead * rate :]
                if not np.abs(block).max(initial=0) < LARGEST:
                    raise InputError(f"it has samples that are NaN or beyond {LARGEST:g}")
                length += len(block)
                yield block
                if len(block) < BLOCK_SECONDS * rate:
                    break
            self.shape = Shape(rate, length, self.shape.channels)

    def _errors(self) -> AbstractContextManager[None]:
        return one_line_errors(f"Cannot read {self.path}", "it is damaged, or not audio")


def resampled(blocks: Iterable[Array], rate: int, new_rate: int) -> Iterator[Array]:
    """What librosa gives for the whole recording. Whole seconds line up at any pair of rates."""
    for window, lead, size in windows(blocks, BLOCK_SECONDS * rate, margin=rate):
        converted = librosa.resample(window, orig_sr=rate, target_sr=new_rate, axis=0)
        yield converted[lead * new_rate // rate : math.ceil((lead + size) * new_rate / rate)]


def write_audio(path: str | os.PathLike[str], blocks: Iterable[Array], shape: Shape) -> None:
    """Write the first `shape.length` samples atomically, and never clip them."""
    check_writable(path, shape)
    suffix, remaining = Path(path).suffix.lower(), shape.length
    # A plain WAV file counts its bytes in 32 bits.
    large = suffix == ".wav" and 4 * shape.length * shape.channels > 2**32 - 2**12
    layout = shape.rate, shape.channels, WRITTEN[suffix]
    try:
        with (
            atomic_path(path) as draft,
            soundfile.SoundFile(draft, "w", *layout, format="RF64" if large else None) as sound,
        ):
            for block in blocks:
                kept, remaining = block[:remaining], max(remaining - len(block), 0)
                if suffix == ".flac" and np.abs(kept).max(initial=0) > 1:
                    raise InputError(f"Cannot write {path}: it would clip at full scale; use .wav")
                sound.write(kept)
    except soundfile.LibsndfileError as error:
        raise InputError(f"Cannot write {path}: {error.error_string}") from error


def check_writable(path: str | os.PathLike[str], shape: Shape) -> None:
    suffix = Path(path).suffix.lower()
    with one_line_errors(f"Cannot write {path}"):
        check_destination(Path(path))
        if suffix not in WRITTEN:
            raise InputError(f"its extension is not {' or '.join(WRITTEN)}")
        if suffix == ".flac" and shape.channels > 8:
            raise InputError(f".flac cannot hold {shape.channels} channels; use .wav")
