"""Recordings cut into frames, for training and scoring."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Self

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.blocks import BLOCK_FRAMES, frames_of, windows
from tfunroll.io.recordings import mono_blocks
from tfunroll.io.skipped import Skipped
from tfunroll.io.sources import Source
from tfunroll.types import Array


@dataclass(frozen=True)
class Frames:
    samples: Array
    """(count, length), in order. They are mapped from a temporary file, so may exceed memory."""
    energies: Array
    """Each frame's energy, over the mean of its recording's."""

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, which: slice | Array) -> Self:
        return type(self)(self.samples[which], self.energies[which])

    def spread(self, count: int) -> Array:
        """The indices of up to `count` frames from all over."""
        return np.linspace(0, len(self), min(count, len(self)), endpoint=False).astype(int)


def read_frames(sources: list[Source], rate: int, length: int, cut: int | None = None) -> Frames:
    """The whole frames of each recording that are not all zeros. Unusable files are skipped.

    With `cut`, each recording is first cut or padded to that many samples.
    """
    energies, skipped = [], Skipped()
    with tempfile.TemporaryFile() as spool:
        for source in sources:
            start = spool.tell()
            try:
                energies.append(_append(spool, _whole_frames(source, rate, length, cut)))
            except InputError as error:
                spool.seek(start)
                skipped.add(source, error)
        if not energies:
            raise InputError(f"there is no usable recording: {skipped.first}")
        skipped.release()
        spool.flush()
        shape = sum(map(len, energies)), length
        return Frames(np.memmap(spool, np.float32, "r", shape=shape), np.concatenate(energies))


def _whole_frames(source: Source, rate: int, length: int, cut: int | None) -> Iterator[Array]:
    blocks = mono_blocks(source, rate)
    if cut:
        first, _, _ = next(windows(blocks, cut), (np.empty(0), 0, 0))
        yield from frames_of([first], length)
        return
    for piece, _, size in windows(blocks, BLOCK_FRAMES * length):
        yield piece[: size - size % length].reshape(-1, length)


def _append(spool: IO[bytes], blocks: Iterator[Array]) -> Array:
    energies: list[float] = []
    for block in blocks:
        sounding = block[block.any(axis=1)]
        spool.write(sounding.tobytes())
        energies.extend(np.sum(np.square(sounding, dtype=np.float64), axis=1))
    if not energies:
        raise InputError("it is silent, or shorter than a frame")
    return np.array(energies) / np.mean(energies)
