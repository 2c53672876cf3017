"""The images of a training run: which train, which validate, and how they are read."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.skipped import Skipped
from tfunroll.io.sources import Collection, Source, list_sources, read_planes
from tfunroll.planes import centre_crop
from tfunroll.training.files import Cache, held_out_count, size_of
from tfunroll.types import Array


class Pair(NamedTuple):
    noisy: Source
    target: Source


def paired(noisy: Collection, targets: Collection) -> list[Pair]:
    """Two folders are matched by their files' names, whatever the formats; lists, in order."""
    ours, theirs = list_sources(noisy), list_sources(targets)
    if _is_folder(noisy) and _is_folder(targets):
        by_name = {_name(path, targets): path for path in theirs}
        if len(by_name) < len(theirs):
            raise InputError(f"{targets} has files whose names differ only in their endings")
        if lonely := [path for path in ours if _name(path, noisy) not in by_name]:
            raise InputError(f"{lonely[0]} has no counterpart of the same name in {targets}")
        theirs = [by_name[_name(path, noisy)] for path in ours]
    if len(ours) != len(theirs):
        raise InputError(f"there are {len(ours)} noisy pictures, but {len(theirs)} counterparts")
    return list(map(Pair, ours, theirs))


def _is_folder(collection: Collection) -> bool:
    return isinstance(collection, str | os.PathLike) and Path(collection).is_dir()


def _name(path: Source, folder: Collection) -> Path:
    assert isinstance(path, Path) and isinstance(folder, str | os.PathLike)
    return path.relative_to(folder).with_suffix("")


CACHE_BYTES = 512 << 20
VALIDATION_PLANES = 32
VALIDATION_SIDE = 512
FEW_IMAGES = 8
"""With fewer images than this, validation takes a strip of each in place of whole ones."""


class Corpus:
    """Training planes, read on demand and cached while they fit, and validation planes in memory.

    `prepare` turns a plane as stored into what patches are cut from, or refuses it.
    """

    def __init__(
        self,
        sources: Sequence[Source | Pair],
        validation: Sequence[Source | Pair] | None,
        prepare: Callable[[Array], list[Array]],
    ) -> None:
        self._prepare = prepare
        self._cache, self._skipped = Cache(CACHE_BYTES), Skipped()
        self._strips = validation is None and len(sources) < FEW_IMAGES
        held_out = self._planes(validation or sources)
        if self._strips:
            held_out = (plane[_strip_start(plane) :] for plane in held_out)
        elif validation is None:
            held = self._hold_out(sources)
            held_out = (plane for index in sorted(held) for plane in held[index])
            sources = [source for index, source in enumerate(sources) if index not in held]
        self.sources = sources
        self.sample = self._sample()
        """The planes of a few files from all over the collection."""
        self.validation = _for_validation(held_out)
        if not self.sample or not self.validation:
            raise InputError(f"too few usable images: {self._skipped.first}")
        self._skipped.release()

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def has_colour(self) -> bool:
        # A grey plane has one channel, or four if it comes with its noise.
        return any(plane.shape[-1] not in (1, 4) for planes in self.sample for plane in planes)

    @property
    def known_planes(self) -> list[Array]:
        """Some planes that are in memory, and the same in every run."""
        return [*(planes[0] for planes in self.sample), *self.validation]

    def read(self, indices: Iterable[int]) -> Iterator[list[Array]]:
        """The planes of each file, in order; none for a file that cannot be used."""
        pending = iter(indices)
        with ThreadPoolExecutor(4) as pool:
            # A few at a time, since finished results would otherwise pile up in memory.
            while chunk := list(islice(pending, min(len(self), 4))):
                yield from pool.map(self._training, chunk)

    def _hold_out(self, sources: Sequence[Source | Pair]) -> dict[int, list[Array]]:
        """Usable files by index. They are the same whatever the run's seed, so scores compare."""
        shuffled = np.random.default_rng(0).permutation(len(sources))
        candidates = ((at, _for_validation(self._planes([sources[at]]))) for at in shuffled)
        usable = (candidate for candidate in candidates if candidate[1])
        return dict(islice(usable, held_out_count(len(sources))))

    def _sample(self) -> list[list[Array]]:
        sample: list[list[Array]] = []
        shuffled = np.random.default_rng(0).permutation(len(self))
        for planes in filter(None, map(self._training, shuffled)):
            sample.append(planes)
            if len(sample) == 16 or sum(map(size_of, sample)) > CACHE_BYTES / 2:
                break
        return sample

    def _training(self, index: int) -> list[Array]:
        if index in self._cache:
            return self._cache[index]
        planes = list(self._planes([self.sources[index]]))
        if self._strips:
            planes = [plane[: _strip_start(plane)] for plane in planes]
        return self._cache.offer(index, planes)

    def _planes(self, sources: Sequence[Source | Pair]) -> Iterator[Array]:
        for source in sources:
            try:
                yield from [
                    part for plane in _large_enough(source) for part in self._prepare(plane)
                ]
            except InputError as error:
                self._skipped.add(source.noisy if isinstance(source, Pair) else source, error)


def _for_validation(planes: Iterable[Array]) -> list[Array]:
    return [
        centre_crop(plane, VALIDATION_SIDE).copy() for plane in islice(planes, VALIDATION_PLANES)
    ]


def _side_by_side(pair: Pair) -> list[Array]:
    """Each plane, with its target as further channels."""
    planes, targets = map(read_planes, pair)
    if [x.shape for x in planes] != [x.shape for x in targets]:
        raise InputError("it differs from its counterpart in size, channels or pages")
    return [np.concatenate(both, axis=-1) for both in zip(planes, targets, strict=True)]


def _large_enough(source: Source | Pair) -> list[Array]:
    planes = _side_by_side(source) if isinstance(source, Pair) else read_planes(source)
    if len({plane.shape[:2] for plane in planes}) > 1:
        raise InputError("training needs the pages of a file to have one size")
    if min(planes[0].shape[:2]) < 16:
        raise InputError("training needs at least 16x16 pixels")
    return planes


def _strip_start(plane: Array) -> int:
    return len(plane) * 4 // 5
