"""The arrays in NumPy, MATLAB and HDF5 files, read in parts where the format allows."""

import math
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.extra import library
from tfunroll.io.picture import MAX_PIXELS
from tfunroll.types import Array

Index = tuple[slice, ...]
_COMPLEX_FIELDS = (("real", "imag"), ("re", "im"), ("r", "i"))


@dataclass(frozen=True)
class Variable:
    """An array that may still be on disk. No file stays open between reads."""

    name: str
    shape: tuple[int, ...]
    kind: str
    """NumPy's letter for the type."""
    read: Callable[[Index], Array] = field(repr=False)
    column_major: bool = False
    """Whether it comes from MATLAB or BART, whose users put rows and columns first."""

    @property
    def axes(self) -> list[int]:
        """The axes that are longer than 1."""
        return [axis for axis, size in enumerate(self.shape) if size > 1]

    def part(self, picks: Mapping[int, slice]) -> Array:
        return self.read(tuple(picks.get(axis, slice(None)) for axis in range(len(self.shape))))

    def planes(self, plane: tuple[int, int], picks: Mapping[int, slice]) -> Array:
        """A part as (count, rows, columns)."""
        values = np.moveaxis(self.part(picks), plane, (-2, -1))
        return values.reshape(-1, *values.shape[-2:])

    def spread(self, axes: list[int], count: int) -> dict[int, slice]:
        """Picks about `count` evenly spaced places along each axis, the middle one among them."""
        steps = {axis: math.ceil(self.shape[axis] / count) for axis in axes}
        return {a: slice(self.shape[a] // 2 % step, None, step) for a, step in steps.items()}


def only(place: int) -> slice:
    return slice(place, place + 1)


def in_memory(name: str, array: Array, column_major: bool = False) -> Variable:
    return Variable(name, array.shape, array.dtype.kind, array.__getitem__, column_major)


def choose(variables: list[Variable], name: str | None, flag: str) -> Variable:
    """The named variable, or else the only one."""
    names = ", ".join(variable.name for variable in variables)
    if not variables:
        raise InputError("it holds no suitable array of numbers")
    # A file of one nameless array, such as .npy, has nothing to choose from.
    matches = [each for each in variables if not name or each.name in (name.strip("/"), "")]
    if not matches:
        raise InputError(f"it has no array named {name}, only {names}")
    if len(matches) > 1:
        raise InputError(f"it holds several arrays ({names}); choose one with {flag}")
    return matches[0]


def preferred(variables: list[Variable], *tests: Callable[[Variable], Any]) -> list[Variable]:
    """Narrow the choice by each test in turn, skipping those that would leave nothing."""
    for test in tests:
        if len(variables) > 1:
            variables = list(filter(test, variables)) or variables
    return variables


def check_fits_in_memory(shape: tuple[int, ...]) -> None:
    if (samples := math.prod(shape)) > MAX_PIXELS:
        raise InputError(f"it is too large to load: {samples:,} samples, beyond {MAX_PIXELS:,}")


def read_npy(path: Path) -> list[Variable]:
    def read(index: Index) -> Array:
        return _numbers(np.array(np.lib.format.open_memmap(path, mode="r")[index]))

    with path.open("rb") as file:
        shape, kind = _npy_header(file, path.stat().st_size)
    return _numeric([Variable("", shape, kind, read)])


def read_npz(path: Path) -> list[Variable]:
    @cache
    def load(member: str, shape: tuple[int, ...]) -> Array:
        check_fits_in_memory(shape)
        with np.load(path) as archive:
            return _numbers(archive[member])

    def variable(archive: zipfile.ZipFile, member: str) -> Variable:
        with archive.open(member) as file:
            shape, kind = _npy_header(file, archive.getinfo(member).file_size)
        return Variable(member[:-4], shape, kind, lambda index: load(member, shape)[index])

    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.namelist() if member.endswith(".npy")]
        return _numeric([variable(archive, member) for member in members])


def read_mat(path: Path) -> list[Variable]:
    import scipy.io

    if library("h5py").is_hdf5(path):
        return read_hdf5(path, column_major=True)
    check_fits_in_memory((sum(math.prod(shape) for _, shape, _ in scipy.io.whosmat(path)),))
    return _numeric(list(_matlab_arrays(scipy.io.loadmat(path))))


def read_hdf5(path: Path, column_major: bool = False) -> list[Variable]:
    """MATLAB's v7.3 files are `column_major`: HDF5 lists their axes in reverse."""
    h5py, found = library("h5py"), []
    step = -1 if column_major else 1

    def read(name: str, index: Index) -> Array:
        with h5py.File(path, "r") as file:
            values = _numbers(file[name][index[::step]])
        return values.T if column_major else values

    def visit(name: str, item: Any) -> None:
        # MATLAB keeps the contents of cells under #refs#.
        if isinstance(item, h5py.Dataset) and item.shape and not name.startswith("#"):
            shape, kind = item.shape[::step], _kind(item.dtype)
            found.append(Variable(name, shape, kind, partial(read, name), column_major))

    with h5py.File(path, "r") as file:
        file.visititems(visit)
    return _numeric(found)


def _npy_header(file: IO[bytes], file_size: int) -> tuple[tuple[int, ...], str]:
    npy = np.lib.format
    is_first = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise InputError("it holds pickled objects, which are never loaded; save plain arrays")
    if file.tell() + math.prod(shape) * dtype.itemsize > file_size:
        raise InputError(f"it is truncated: too short for its shape, {shape}")
    return shape, _kind(dtype)


def _matlab_arrays(fields: Mapping[str, Any], prefix: str = "") -> Iterator[Variable]:
    for name, value in fields.items():
        if not isinstance(value, np.ndarray) or name.startswith("__"):
            continue
        if value.dtype.names and value.size == 1:
            struct = dict(zip(value.dtype.names, value.item(), strict=True))
            yield from _matlab_arrays(struct, f"{prefix}{name}/")
        else:
            yield in_memory(prefix + name, value, column_major=True)


def _numeric(variables: list[Variable]) -> list[Variable]:
    return [each for each in variables if each.kind in "biufc" and math.prod(each.shape) > 1]


def _kind(dtype: np.dtype) -> str:
    return "c" if dtype.names in _COMPLEX_FIELDS else dtype.kind


def _numbers(values: Array) -> Array:
    if names := values.dtype.names:
        return values[names[0]] + np.complex64(1j) * values[names[1]]
    return values
