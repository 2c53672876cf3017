"""BART's pairs of files: sizes in a text .hdr, and column-major complex64 in a .cfl."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.atomic import atomic_path
from tfunroll.io.mri.arrays import array_scan
from tfunroll.io.mri.noncartesian import samples_scan
from tfunroll.io.mri.scan import Hints, Scan
from tfunroll.io.mri.trajectories import Shape, Trajectory
from tfunroll.io.mri.variables import Index, Variable, only
from tfunroll.types import Array

COIL_AXIS, MAPS_AXIS, TIME_AXIS, SLICE_AXIS = 3, 4, 10, 13
_SAMPLE = np.dtype("<c8")


def files_of(path: Path) -> list[Path]:
    """The .cfl and the .hdr for either of them; any other file stands alone."""
    if path.suffix.lower() not in (".cfl", ".hdr"):
        return [path]
    case = str.upper if path.suffix.isupper() else str.lower
    return [path.with_suffix(case(suffix)) for suffix in (".cfl", ".hdr")]


def read_cfl(path: Path) -> list[Variable]:
    samples, header = files_of(path)
    for part in (samples, header):
        if not part.is_file():
            raise InputError(f"BART data is a pair of files, and {part.name} is missing")
    lines = [line.strip() for line in header.read_text("latin-1").splitlines()]
    sizes = next((line.split() for line in lines if line and not line.startswith("#")), [])
    if not sizes or not all(map(str.isdecimal, sizes)):
        raise InputError(f"{header.name} does not list BART dimensions")
    shape = tuple(map(int, sizes))
    while len(shape) > 2 and shape[-1] == 1:
        shape = shape[:-1]
    expected, actual = math.prod(shape) * _SAMPLE.itemsize, samples.stat().st_size
    if expected != actual:
        fault = "truncated" if actual < expected else "too long"
        raise InputError(f"it is {fault}: {actual:,} bytes, but {shape} needs {expected:,}")

    def read(index: Index) -> Array:
        return np.array(np.memmap(samples, _SAMPLE, "r", shape=shape, order="F")[index])

    return [Variable("", shape, "c", read, column_major=True)]


def open_cfl(path: Path, hints: Hints, trajectory: Trajectory | None, size: Shape | None) -> Scan:
    (variable,) = read_cfl(path)
    shape = variable.shape
    # Scripts also write plain (rows, columns, coils) arrays, so with three axes the data decides.
    if len(shape) > COIL_AXIS and hints.coil_axis is None and hints.slice_axis != COIL_AXIS:
        hints = replace(hints, coil_axis=COIL_AXIS)
    named = SLICE_AXIS, hints.slice_axis, hints.coil_axis
    volume_axes = tuple(axis for axis in variable.axes if axis > MAPS_AXIS and axis not in named)
    if trajectory:
        return samples_scan([variable], trajectory, hints, size, volume_axes)
    slice_axis = SLICE_AXIS if SLICE_AXIS in variable.axes else int(np.argmin(shape[:COIL_AXIS]))
    return array_scan(variable, hints, Hints(slice_axis=slice_axis), volume_axes)


def first_maps(variable: Variable) -> Variable:
    """`bart ecalib` writes two sets of sensitivities by default, and SENSE uses the first."""
    if MAPS_AXIS not in variable.axes:
        return variable
    return replace(
        variable,
        shape=(*variable.shape[:MAPS_AXIS], 1, *variable.shape[MAPS_AXIS + 1 :]),
        read=lambda index: variable.read((*index[:MAPS_AXIS], only(0), *index[MAPS_AXIS + 1 :])),
    )


def write_cfl(path: Path, volumes: Array, scan: Scan) -> None:
    """(volumes, x, y, z). Volumes go back to their dimensions, or else to that of time."""
    outer = scan.volume_dimensions or ((TIME_AXIS, len(volumes)),)
    dimensions = [*dict(outer), 0, 1, 2 if scan.readout else SLICE_AXIS]
    values = volumes.reshape(*dict(outer).values(), *volumes.shape[1:])
    values = values.reshape(values.shape + (1,) * (max(15, *dimensions) + 1 - values.ndim))
    values = np.moveaxis(values, range(len(dimensions)), dimensions)
    samples, header = files_of(path)
    with atomic_path(header) as header_draft, atomic_path(samples) as samples_draft:
        np.ascontiguousarray(values.T, _SAMPLE).tofile(samples_draft)
        header_draft.write_text(f"# Dimensions\n{' '.join(map(str, values.shape))}\n", "ascii")
