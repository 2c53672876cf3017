"""Stacks that stay on disk, and are read and written a plane at a time."""

import math
import tempfile
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from tfunroll.types import Array

IN_MEMORY = 1 << 25
"""A file with more samples than this stays on disk, where its format allows."""


@dataclass(frozen=True)
class Planes:
    """Stands in for a (planes, height, width, channels) array, and is indexed by plane alone."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[int], Array]
    write: Callable[[int, Array], None] | None = None
    ndim = 4

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Array:
        plane = self.read(range(len(self))[index])
        return np.ascontiguousarray(plane, self.dtype).reshape(self.shape[1:])

    def __setitem__(self, index: int, plane: Array) -> None:
        assert self.write
        self.write(range(len(self))[index], np.ascontiguousarray(plane, self.dtype))

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        array = np.empty(self.shape, dtype or self.dtype)
        for index, plane in enumerate(self):
            array[index] = plane
        return array

    def astype(self, dtype: npt.DTypeLike, copy: bool = False) -> "Planes":
        return replace(self, dtype=np.dtype(dtype), write=None)


def on_disk(shape: tuple[int, ...], dtype: npt.DTypeLike, read: Callable[[int], Array]) -> Any:
    """`Planes` for the pixels of a `Picture`, in this machine's byte order."""
    return Planes(tuple(map(int, shape)), np.dtype(dtype).newbyteorder("="), read)


class Spool:
    """A nameless file that holds results until they are written, and goes when they do.

    It is not mapped, since mapped pages count as the process's memory.
    """

    def __init__(self, folder: Path) -> None:
        # The system's temporary folder is often small, or is itself memory.
        folder = next(path for path in (folder, *folder.absolute().parents) if path.is_dir())
        self._file = tempfile.TemporaryFile(dir=folder, prefix=".")  # noqa: SIM115
        self._end = 0
        weakref.finalize(self, self._file.close)

    def planes(self, shape: tuple[int, ...], dtype: npt.DTypeLike) -> Planes:
        start, length = self._end, math.prod(shape[1:]) * np.dtype(dtype).itemsize
        self._end += shape[0] * length
        self._file.truncate(self._end)

        def read(index: int) -> Array:
            self._file.seek(start + index * length)
            return np.frombuffer(self._file.read(length), dtype)

        def write(index: int, plane: Array) -> None:
            self._file.seek(start + index * length)
            self._file.write(plane.data)
            self._file.flush()

        return Planes(shape, np.dtype(dtype), read, write)


_spools: weakref.WeakValueDictionary[Path, Spool] = weakref.WeakValueDictionary()


def spool_for(output: Path) -> Spool:
    """One for all scenes of a file, as a plate has more of them than a process may open files."""
    return _spools.get(output) or _spools.setdefault(output, Spool(output.parent))
