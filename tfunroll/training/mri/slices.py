"""The slices of a training run: which train, which validate, and how they are read."""

import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.mri import Hints, open_scan, scans_at
from tfunroll.io.skipped import Skipped
from tfunroll.io.sources import Collection, Source, list_sources
from tfunroll.restore.mri.slices import Slice, read_slice
from tfunroll.training.files import Cache, held_out_count
from tfunroll.types import Array

CACHE_BYTES = 1 << 30

Prepare = Callable[[Slice], Array]
"""From a slice as stored to what examples are made from. Raises InputError to refuse it."""


@dataclass(frozen=True)
class Entry:
    source: Source
    read: Callable[[], Slice]


class Slices:
    """Read on demand, and cached while they fit. Unusable ones are reported and passed over."""

    def __init__(self, entries: list[Entry], prepare: Prepare) -> None:
        self.entries = entries
        self._prepare = prepare
        self._cache, self._skipped = Cache(CACHE_BYTES), Skipped()
        self.sample = list(itertools.islice(self.shuffled(np.random.default_rng(0)), 16))
        """A few slices from all over the collection."""
        if not self.sample:
            raise InputError(f"there is no usable slice: {self._skipped.first}")
        self._skipped.release()

    def __len__(self) -> int:
        return len(self.entries)

    def draw(self, rng: np.random.Generator) -> Array:
        return next(self.shuffled(rng))

    def shuffled(self, rng: np.random.Generator) -> Iterator[Array]:
        for index in rng.permutation(len(self)):
            cached = self._cache.get(index)
            yield from self._cache.offer(index, self._read(index)) if cached is None else cached

    def _read(self, index: int) -> list[Array]:
        """The prepared slice, or nothing."""
        entry = self.entries[index]
        try:
            stored = entry.read()
            if min(stored.kspace.shape[1:]) < 16 or not stored.kspace.any():
                raise InputError("a slice is blank, or smaller than 16x16")
            return [self._prepare(stored)]
        except InputError as error:
            self._skipped.add(entry.source, error)
            return []


def split(
    data: Collection, val: Collection | None, hints: Hints, arrays_are_images: bool
) -> tuple[list[Entry], list[Entry]]:
    """Training and validation slices. A file's slices stay together, unless it is the only one."""
    files = _files(data, hints, arrays_are_images)
    if val is not None:
        held_out = _files(val, hints, arrays_are_images)
    elif len(files) > 1:
        # The same whatever the run's seed, so that scores compare.
        held = np.random.default_rng(0).permutation(len(files))[: held_out_count(len(files))]
        held_out = [files[index] for index in held]
        files = [file for index, file in enumerate(files) if index not in held]
    elif len(files[0]) > 1:
        start = len(files[0]) * 2 // 5
        stop = start + max(len(files[0]) // 5, 1)
        files, held_out = [files[0][:start] + files[0][stop:]], [files[0][start:stop]]
    else:
        raise InputError("one slice leaves none to validate on; name more, or some with --val")
    return list(itertools.chain(*files)), list(itertools.chain(*held_out))


def list_mri(collection: Collection) -> list[Source]:
    if isinstance(collection, str | os.PathLike) and Path(collection).exists():
        return list(scans_at(collection))
    return list_sources(collection)


def _files(collection: Collection, hints: Hints, arrays_are_images: bool) -> list[list[Entry]]:
    files, skipped = [], Skipped()
    for source in list_mri(collection):
        try:
            files.append(_entries(source, hints, arrays_are_images))
        except InputError as error:
            skipped.add(source, error)
    if not files:
        raise InputError(skipped.first)
    skipped.release()
    return files


def _entries(source: Source, hints: Hints, arrays_are_images: bool) -> list[Entry]:
    if isinstance(source, Path):
        scan = open_scan(source, hints)
        return [Entry(source, partial(read_slice, scan, at)) for at in range(len(scan))]
    return [Entry(source, partial(Slice.of_array, source, arrays_are_images))]
