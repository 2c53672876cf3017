"""Scans from plain arrays, which have no header to say what they are."""

import math
import re
from dataclasses import replace

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.mri.domains import is_encoded, normalised
from tfunroll.io.mri.planes import Encoding, find_encoding, find_plane, is_kspace
from tfunroll.io.mri.scan import MAX_COILS, NO_HINTS, Hints, Scan, counted
from tfunroll.io.mri.stacks import compared, role_of
from tfunroll.io.mri.variables import Index, Variable, choose, only, preferred
from tfunroll.types import Array

SENSITIVITY_NAMES = re.compile(r"sens|map|mps|csm", re.IGNORECASE)
_AUXILIARY_NAMES = re.compile(r"mask|noise|calib|acs|traj|coord", re.IGNORECASE)
THREE_D = (
    "it is 3-D encoded, which is not supported; transform it along the readout and save it as "
    "2-D slices"
)


def open_arrays(variables: list[Variable], hints: Hints) -> Scan:
    """Unless one is named, the scan is the file's only k-space, or else its only image."""
    candidates = variables
    if hints.variable is None:
        candidates = preferred(
            variables,
            lambda each: sum(size >= 8 for size in each.shape) > 1,
            lambda each: not _AUXILIARY_NAMES.search(each.name) and each.kind != "b",
            lambda each: not SENSITIVITY_NAMES.search(each.name),
            lambda each: _holds_kspace(each) != (hints.domain == "image"),
            lambda each: each.kind == "c",
        )
    chosen = choose(candidates, hints.variable, "--variable")
    others = [each.name for each in variables if each is not chosen and len(each.axes) > 1]
    listed = ", ".join(others[:6] + ["…"] * (len(others) > 6))
    name = f"{chosen.name} (beside {listed})" if others else chosen.name
    return array_scan(replace(chosen, name=name), hints)


def array_scan(stored: Variable, hints: Hints, usual: Hints = NO_HINTS) -> Scan:
    """`usual` is the format's custom, which decides only where the data does not."""
    hints = _with_axes_from_zero(hints, stored.shape)
    variable, notes = as_complex(stored, hints)
    plane, sample = find_plane(variable, hints)
    encoding = find_encoding(sample, variable.kind == "c", hints, usual)
    coil_axis, slice_axes = _stack_axes(variable, plane, encoding, hints, usual)
    counts = [variable.shape[axis] for axis in slice_axes]
    coils = 1 if coil_axis is None else variable.shape[coil_axis]

    def read(index: int) -> Array:
        places = map(int, np.unravel_index(index, counts or 1))
        planes = variable.planes(plane, dict(zip(slice_axes, map(only, places), strict=False)))
        return planes if encoding.is_image else encoding.kspace(planes)

    notes = [f"variable {variable.name}"] * bool(variable.name) + encoding.phrases() + notes
    notes += [f"{counted(coils, 'coil')} on axis {coil_axis}"] * (coils > 1)
    if slice_axes:
        axes = " and ".join(map(str, slice_axes))
        notes.append(f"{counted(math.prod(counts), 'slice')} on axis {axes}")
    shape = (math.prod(counts), coils, variable.shape[plane[0]], variable.shape[plane[1]])
    return Scan(shape, read, encoding.is_image, tuple(notes), volumes=math.prod(counts[:-1]))


def as_complex(variable: Variable, hints: Hints = NO_HINTS) -> tuple[Variable, list[str]]:
    """Join real and imaginary parts that lie along an axis of 2, which is left as an axis of 1."""
    shape, named = variable.shape, (hints.coil_axis, hints.slice_axis)
    pairs = [axis for axis in variable.axes if shape[axis] == 2 and axis not in named]
    if variable.kind not in "if" or len(variable.axes) < 3 or not pairs:
        return variable, []
    axis = pairs[-1]
    is_last = axis == variable.axes[-1]
    if variable.column_major or not is_last:
        # Magnitudes of two slices are never negative.
        sample = variable.part(variable.spread(variable.axes, 32))
        if sample.min() >= 0:
            return variable, []
    if len(pairs) > 1 and not is_last:
        raise InputError(
            f"in its shape, {shape}, several axes could hold the real and imaginary parts; "
            "name the others with --coil-axis or --slice-axis"
        )

    def read(index: Index) -> Array:
        both = variable.read((*index[:axis], slice(None), *index[axis + 1 :]))
        real, imaginary = np.split(both, 2, axis)
        return real + np.complex64(1j) * imaginary

    joined = replace(variable, shape=(*shape[:axis], 1, *shape[axis + 1 :]), kind="c", read=read)
    return joined, [f"real and imaginary parts on axis {axis}"]


def _holds_kspace(variable: Variable) -> bool:
    variable, _ = as_complex(variable)
    if variable.kind != "c" or len(variable.axes) < 2:
        return False
    return is_kspace(find_plane(variable, NO_HINTS)[1])


def _with_axes_from_zero(hints: Hints, shape: tuple[int, ...]) -> Hints:
    def from_zero(axis: int | None, flag: str) -> int | None:
        if axis is not None and not -len(shape) <= axis < len(shape):
            raise InputError(f"its shape, {shape}, has no axis {axis}; {flag} counts from 0")
        return None if axis is None else axis % len(shape)

    coil_axis = from_zero(hints.coil_axis, "--coil-axis")
    slice_axis = from_zero(hints.slice_axis, "--slice-axis")
    if coil_axis is not None and coil_axis == slice_axis:
        raise InputError(f"--coil-axis and --slice-axis both name axis {coil_axis}")
    return replace(hints, coil_axis=coil_axis, slice_axis=slice_axis)


def _stack_axes(
    variable: Variable, plane: tuple[int, int], encoding: Encoding, hints: Hints, usual: Hints
) -> tuple[int | None, list[int]]:
    """The coil axis, and the axes that count slices, the fastest last."""
    axes = [axis for axis in variable.axes if axis not in plane]
    named = {hints.coil_axis: "coil", hints.slice_axis: "slice"}
    roles = {
        axis: named.get(axis) or _role(variable, plane, encoding, axis, hints.coil_axis is None)
        for axis in axes
    }
    if "coil" not in roles.values():
        customs = {usual.coil_axis: "coil", usual.slice_axis: "slice"}
        roles = {axis: role or customs.get(axis) for axis, role in roles.items()}
    coil_axes = [axis for axis in axes if roles[axis] == "coil"]
    unsettled = coil_axes or [axis for axis in axes if roles[axis] is None]
    if unsettled and len(coil_axes) != 1:
        axis = unsettled[-1]
        raise InputError(
            f"axis {axis} of its shape, {variable.shape}, could hold coils or slices; "
            f"give --coil-axis {axis} or --slice-axis {axis}"
        )
    slice_axes = [axis for axis in axes if axis not in coil_axes]
    fastest = usual.slice_axis if hints.slice_axis is None else hints.slice_axis
    slice_axes.sort(key=lambda axis: (axis == fastest, -axis if variable.column_major else axis))
    return coil_axes[0] if coil_axes else None, slice_axes


def _role(
    variable: Variable, plane: tuple[int, int], encoding: Encoding, axis: int, may_be_coils: bool
) -> str | None:
    size = variable.shape[axis]
    others = [other for other in variable.axes if other not in (*plane, axis)]
    middle = variable.spread(others, 1)
    role: str | None = "slice"
    if may_be_coils and variable.kind == "c" and size <= MAX_COILS:
        planes = normalised(variable.planes(plane, middle | {axis: compared(size)}))
        if _could_be_coils(planes, encoding):
            role = role_of(encoding.kspace(planes))
    if not encoding.is_image:
        row = 0 if -2 in encoding.corner_axes else variable.shape[plane[0]] // 2
        central_rows = normalised(variable.part(middle | {plane[0]: only(row)}))
        if is_encoded(central_rows, axis, anywhere=role != "coil"):
            raise InputError(
                f"{THREE_D} (if axis {axis} is not k-space, give --slice-axis or --coil-axis)"
            )
    return role


def _could_be_coils(planes: Array, encoding: Encoding) -> bool:
    """Coil images have phase, and coils share one sampling pattern."""
    if encoding.is_image:
        return bool(planes.imag.any())
    sampled = planes != 0
    return bool(np.mean(sampled != sampled[0]) < 0.02)
