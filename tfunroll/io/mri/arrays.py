"""Scans from plain arrays, which have no header to say what they are."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.mri.domains import is_encoded, normalised
from tfunroll.io.mri.fourier import PLANE
from tfunroll.io.mri.interleaving import gathered
from tfunroll.io.mri.planes import Encoding, find_encoding, find_plane, is_kspace
from tfunroll.io.mri.scan import MAX_COILS, NO_HINTS, Hints, Readout, Scan, counted
from tfunroll.io.mri.stacks import compared, role_of
from tfunroll.io.mri.variables import Index, Variable, choose, only, preferred
from tfunroll.io.mri.volumes import readout_among, transformed
from tfunroll.types import Array

SENSITIVITY_NAMES = re.compile(r"sens|map|mps|csm", re.IGNORECASE)
_AUXILIARY_NAMES = re.compile(r"mask|noise|calib|acs|traj|coord", re.IGNORECASE)
CALIBRATION_NAMES = re.compile(r"calib|acs|ref", re.IGNORECASE)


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


def array_scan(
    stored: Variable, hints: Hints, usual: Hints = NO_HINTS, volume_axes: tuple[int, ...] = ()
) -> Scan:
    """`usual` is the format's custom, which decides only where the data does not.

    `volume_axes` are known to count volumes, such as frames or echoes.
    """
    hints = with_axes_from_zero(hints, stored.shape)
    variable, notes = as_complex(stored, hints)
    if hints.readout_axis is not None:
        return _volume_scan(variable, hints.readout_axis, hints, usual, volume_axes).noted(*notes)
    plane, sample = find_plane(variable, hints, volume_axes)
    encoding = find_encoding(sample, variable.kind == "c", hints, usual)
    roles = _roles(variable, plane, encoding, hints, volume_axes)
    if encoded := [axis for axis, role in roles.items() if role == "kspace"]:
        readout = readout_among(variable, sorted([*plane, encoded[0]]))
        return _volume_scan(variable, readout, hints, usual, volume_axes).noted(*notes)
    coil_axis, slice_axes = _stack_axes(variable, roles, hints, usual)
    counts = [variable.shape[axis] for axis in slice_axes]
    coils = 1 if coil_axis is None else variable.shape[coil_axis]

    def read(index: int) -> Array:
        places = map(int, np.unravel_index(index, counts or 1))
        planes = variable.planes(plane, dict(zip(slice_axes, map(only, places), strict=False)))
        return planes if encoding.is_image else encoding.kspace(planes)

    notes = [f"variable {variable.name}"] * bool(variable.name) + encoding.phrases() + notes
    notes += [f"{counted(coils, 'coil')} on axis {coil_axis}"] * (coils > 1)
    shape = (math.prod(counts), coils, *encoding.sides(sample))
    swapped = encoding.corner_origin_axes
    scan = Scan(shape, read, encoding.is_image, tuple(notes), corner_origin_axes=swapped)
    scan = counted_volumes(scan, variable, slice_axes, volume_axes)
    if scan.volumes == 1 or coils == 1 or encoding.is_image:
        return scan
    slices = len(scan) // scan.volumes
    same_slice = gathered(read, lambda index: [tuple(range(index % slices, len(scan), slices))])
    return replace(scan, calibration=same_slice)


def counted_volumes(
    scan: Scan, variable: Variable, axes: list[int], volume_axes: tuple[int, ...]
) -> Scan:
    """Of the `axes` that the scan's slices run through, all but the fastest count volumes."""
    groups = {
        "slice": [axis for axis in axes if axis not in volume_axes],
        "volume": [axis for axis in axes if axis in volume_axes],
    }
    for noun, group in groups.items():
        if group:
            count = math.prod(variable.shape[axis] for axis in group)
            scan = scan.noted(f"{counted(count, noun)} on axis {' and '.join(map(str, group))}")
    outer = [(axis, variable.shape[axis]) for axis in groups["volume"] + groups["slice"][:-1]]
    dimensions = tuple(outer) if len(groups["slice"]) < 2 else ()
    return replace(scan, volumes=math.prod(dict(outer).values()), volume_dimensions=dimensions)


def _volume_scan(
    variable: Variable, readout: int, hints: Hints, usual: Hints, volume_axes: tuple[int, ...]
) -> Scan:
    if variable.kind != "c" or variable.shape[readout] == 1 or len(variable.axes) < 3:
        raise InputError(f"it is not 3-D k-space with a readout on axis {readout}")
    sliced = replace(hints, domain="kspace", slice_axis=readout, readout_axis=None)
    hybrid = transformed(variable, readout, hints)
    scan = array_scan(hybrid, sliced, usual, volume_axes)
    place = sum(axis < readout for axis in find_plane(hybrid, sliced, volume_axes)[0])
    length = hybrid.shape[readout]
    shift = length // 2 * (scan.corner_origin_axes == PLANE)

    def shifted(read: Callable[[int], Any]) -> Callable[[int], Any]:
        return lambda index: read(index - index % length + (index + shift) % length)

    return replace(
        scan,
        read=shifted(scan.read),
        calibration=scan.calibration and shifted(scan.calibration),
        readout=Readout(place, length),
    ).noted("3-D, with the slices along the readout")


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


def with_axes_from_zero(hints: Hints, shape: tuple[int, ...]) -> Hints:
    def from_zero(axis: int | None, flag: str) -> int | None:
        if axis is not None and not -len(shape) <= axis < len(shape):
            raise InputError(f"its shape, {shape}, has no axis {axis}; {flag} counts from 0")
        return None if axis is None else axis % len(shape)

    coil_axis = from_zero(hints.coil_axis, "--coil-axis")
    slice_axis = from_zero(hints.slice_axis, "--slice-axis")
    readout_axis = from_zero(hints.readout_axis, "--readout-axis")
    for flag, axis in {"--slice-axis": slice_axis, "--readout-axis": readout_axis}.items():
        if coil_axis is not None and coil_axis == axis:
            raise InputError(f"--coil-axis and {flag} both name axis {coil_axis}")
    return replace(hints, coil_axis=coil_axis, slice_axis=slice_axis, readout_axis=readout_axis)


def _roles(
    variable: Variable,
    plane: tuple[int, int],
    encoding: Encoding,
    hints: Hints,
    volume_axes: tuple[int, ...],
) -> dict[int, str | None]:
    """What each of the other axes holds, if that can be told."""
    named = {hints.coil_axis: "coil", hints.slice_axis: "slice"}
    named |= dict.fromkeys(volume_axes, "volume")
    return {
        axis: named.get(axis) or _role(variable, plane, encoding, axis, hints.coil_axis is None)
        for axis in variable.axes
        if axis not in plane
    }


def _stack_axes(
    variable: Variable, roles: dict[int, str | None], hints: Hints, usual: Hints
) -> tuple[int | None, list[int]]:
    """The coil axis, and the axes that count slices and volumes, the fastest last."""
    axes = list(roles)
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
    order = -1 if variable.column_major else 1
    slice_axes.sort(key=lambda axis: (roles[axis] != "volume", axis == fastest, order * axis))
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
        row = encoding.partial.get(-2, [row])[0]
        central_rows = normalised(variable.part(middle | {plane[0]: only(row)}))
        if is_encoded(central_rows, axis, anywhere=role != "coil"):
            return "kspace"
    return role


def _could_be_coils(planes: Array, encoding: Encoding) -> bool:
    """Coil images have phase, and coils share one sampling pattern."""
    if encoding.is_image:
        return bool(planes.imag.any())
    sampled = planes != 0
    return bool(np.mean(sampled != sampled[0]) < 0.02)
