"""Reading, resampling and writing audio, a few seconds at a time.

A block is float32 of shape (samples, channels), with 1 as full scale.
"""

import itertools
import math
import mmap
import os
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import librosa
import numpy as np
import soundfile

from tfunroll.errors import InputError
from tfunroll.io.atomic import atomic_path
from tfunroll.io.blocks import windows
from tfunroll.io.joined import TRUNCATED, Part, parts_of
from tfunroll.io.paths import check_destination, check_file
from tfunroll.io.reporting import one_line_errors
from tfunroll.types import Array

READ = (".wav", ".flac", ".ogg", ".opus", ".mp3", ".sph", ".aif", ".aiff", ".au")
WRITTEN = {".wav": "FLOAT", ".flac": "PCM_24"}
RATES = range(1000, 384_001)
MAX_CHANNELS = 32
LARGEST = 1e15
BLOCK_SECONDS = 8
_SHORTENED = re.compile(r"^ *(?:data|SSND|Data Size|riff) *: (\d+) \(should be (\d+)\)", re.M)
"""The size of the samples in libsndfile's notes on WAV, AIFF, AU and Wave64."""
_UNKNOWN_LENGTH = 2**63 - 1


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
            with self.path.open("rb") as file, _mapped(file) as data:
                self._parts = parts_of(self.path, data)
            # The first part stands in for the file, as the decoder warns about a joined MP3.
            with closing(self._files()) as files:
                header = soundfile.info(next(files))
            _check_whole(self.path, header)
            self.shape = Shape(header.samplerate, header.frames, header.channels)

    def blocks(self, rate: int) -> Iterator[Array]:
        return resampled(self._decoded(), self.shape.rate, rate)

    def _decoded(self) -> Iterator[Array]:
        length = 0
        with self._errors(), closing(self._files()) as files:
            for path in files:
                for block in _blocks_of(path, self.shape):
                    length += len(block)
                    yield block
            self.shape = replace(self.shape, length=length)

    def _files(self) -> Generator[Path, None, None]:
        """A file for each of the recordings that were joined, which lasts until the next."""
        if self._parts in ([], [Part(0, self.path.stat().st_size)]):
            yield self.path
            return
        with TemporaryDirectory() as folder, self.path.open("rb") as file, _mapped(file) as data:
            for part in self._parts:
                with (path := Path(folder, "part")).open("wb") as copy, memoryview(data) as view:
                    copy.writelines([part.prefix, view[part.start : part.end]])
                yield path

    def _errors(self) -> AbstractContextManager[None]:
        return one_line_errors(f"Cannot read {self.path}", "it is damaged, or not audio")


def _mapped(file: IO[bytes]) -> mmap.mmap:
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _check_whole(path: Path, header: Any) -> None:
    """libsndfile shortens a header's length to what the file holds, and only notes that it did."""
    for stated, found in _SHORTENED.findall(header.extra_info):
        # A program that writes to a pipe cannot go back, and states about 2 or 4 GB.
        unknown = any(0 <= limit - int(stated) <= 2**25 for limit in (2**31 + 2**12, 2**32))
        if int(stated) > int(found) + 1 and not unknown:  # A byte of padding is often left out.
            raise InputError(TRUNCATED)
    counted = re.search(r"from 'ds64' chunk of (\d+)", header.extra_info)
    if header.format == "NIST":
        with path.open("rb") as file:
            counted = re.search(r"sample_count -i (\d+)", file.read(1024).decode("latin-1"))
    # Some SPHERE files count the samples of all channels together.
    if counted and header.frames < int(counted[1]) != header.frames * header.channels:
        raise InputError(TRUNCATED)


def _blocks_of(path: Path, shape: Shape) -> Iterator[Array]:
    header, rate, length = soundfile.info(path), shape.rate, 0
    if (header.samplerate, header.channels) != (rate, shape.channels):
        raise InputError("it joins recordings of different rates or channels; save them apart")
    for start in itertools.count(0, BLOCK_SECONDS):
        # An MP3 decodes wrongly just after a seek, so reading starts a second early.
        lead = min(start, 1)
        samples, _ = librosa.load(
            soundfile.SoundFile(path),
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
    if header.format == "FLAC" and length < header.frames < _UNKNOWN_LENGTH:
        raise InputError(TRUNCATED)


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
