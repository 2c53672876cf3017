"""Non-Cartesian trajectories: how they are stored, and the units that no format states."""

import math
import re
from dataclasses import dataclass

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.mri.scan import MAX_SIDE, finite
from tfunroll.io.mri.variables import Variable, check_fits_in_memory, choose, preferred
from tfunroll.types import Array

Shape = tuple[int, int]
EDGE = 0.52
"""Cycles a pixel. Gradient delays carry a trajectory a little beyond the edge of k-space."""
THREE_D = "its trajectory is 3-D, and only 2-D non-Cartesian scans are supported"
_NAMES = re.compile(r"traj|coord|(^|/)k_?(xy|locs?)?$", re.IGNORECASE)
_DENSITY_NAMES = re.compile(r"dcf|dens|weight|(^|/)w$", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Trajectory:
    points: Array
    """(frames, readouts, samples, 2), in the file's units."""
    density: Array | None
    """(frames, readouts, samples)."""
    stored: Variable
    sample_axes: list[int]
    """The stored axes of the readouts, if there are several, and of their samples."""
    frame_axes: list[int]
    beside: tuple[str, ...]
    """The names of the arrays that it was made of."""


def trajectory_among(variables: list[Variable]) -> Trajectory | None:
    """One that is named as a trajectory, looks like one and fits a larger array of samples."""
    for stored in variables:
        sizes = {size for size in stored.shape if size > 3}
        fits = any(
            each is not stored and each.kind == "c" and sizes <= set(each.shape)
            for each in variables
        )
        if fits and _NAMES.search(stored.name) and _may_be_points(stored):
            # K-space is often called k too, but nearly all of its values are near zero.
            radii = np.abs(stored.part(stored.spread(stored.axes, 64)))
            if np.quantile(radii, 0.9) > 0.4 * radii.max():
                return read_trajectory(variables, stored.name)
    return None


def read_trajectory(variables: list[Variable], name: str | None) -> Trajectory:
    """Either complex, kx + i ky, or with an axis for the coordinates, as BART has first."""
    candidates = variables if name else preferred(variables, lambda each: _NAMES.search(each.name))
    stored = choose(candidates, name, "--trajectory-variable")
    check_fits_in_memory(stored.shape)
    values, axes = finite(stored.part({})), stored.axes
    if np.iscomplexobj(values) and values.imag.any():
        coordinates = np.stack([values.real, values.imag], -1)
    elif (axis := _coordinate_axis(stored)) is not None:
        coordinates = np.swapaxes(values.real[..., None], axis, -1)
        axes.remove(axis)
    else:
        raise InputError(
            f"its shape, {stored.shape}, has no axis of 2 or 3 for a trajectory's coordinates"
        )
    if coordinates[..., 2:].any():
        raise InputError(THREE_D)
    coordinates = coordinates[..., :2].astype(np.float32)
    if not axes or not coordinates.any():
        raise InputError("its trajectory is a single point")
    sample_axes = axes[:2] if stored.column_major else axes[-2:]
    # The distance from the centre changes along a readout, and little from one to the next.
    radii = np.linalg.norm(coordinates, axis=-1)
    sample_axes.sort(key=lambda axis: radii.std(axis).mean())
    frame_axes = [axis for axis in axes if axis not in sample_axes]
    sizes = [1, *(stored.shape[axis] for axis in sample_axes)][-2:]

    def arranged(array: Array) -> Array:
        order = frame_axes + sample_axes
        moved = np.moveaxis(array, order, range(len(order)))
        return moved.reshape(-1, *sizes, array.shape[-1])

    weights = [
        each
        for each in variables
        if _DENSITY_NAMES.search(each.name)
        and each.kind == "f"
        and [each.shape[axis] for axis in each.axes] == [stored.shape[axis] for axis in axes]
    ][:1]
    density = None
    if weights:
        density = arranged(finite(weights[0].part({})).reshape(*radii.shape, 1))[..., 0]
    names = tuple(each.name for each in (stored, *weights))
    return Trajectory(arranged(coordinates), density, stored, sample_axes, frame_axes, names)


def scale_and_shape(points: Array, shape: Shape | None) -> tuple[Array, Shape, str]:
    """Without a header: what a cycle a pixel is in the stored units, and the image's shape."""
    extents = np.abs(points).reshape(-1, 2).max(axis=0)
    reach = float(extents.max())
    if reach > 2 * math.pi * EDGE:
        # Few spokes reach less far along one axis than along the other.
        sides = extents if extents.min() < 0.9 * reach else [reach, reach]
        rows, columns = shape or (2 * max(math.ceil(side - 0.25), 1) for side in sides)
        return np.array([rows, columns]), (rows, columns), "cycles over the field of view"
    units = {1.0: "cycles a pixel", 2.0: "-1 to 1", 2 * math.pi: "radians a pixel"}
    scale = min(scale for scale in units if reach <= scale * EDGE)
    if shape is None:
        if not 8 <= (side := 2 * round(_supported_side(points[0] / scale) / 2)) <= MAX_SIDE:
            raise InputError("its trajectory does not tell the image's size; give --shape")
        shape = side, side
    return np.array([scale, scale]), shape, units[scale]


def stated_scale(points: Array, pixels: list[Array], pitch: Array) -> Array:
    """With a header: the usual unit in which the trajectory ends at the edge of k-space.

    `pixels` has the matrices that it may count in, and `pitch` is in millimetres.
    """
    per_length = [factor / pitch for factor in (1, 1000, 2000 * math.pi) if pitch.all()]
    scales = [*np.outer([1, 2, 2 * math.pi], [1, 1]), *pixels, *per_length]
    extents = np.abs(points).reshape(-1, 2).max(axis=0)
    scale = min(scales, key=lambda scale: abs(np.max(extents / scale) - 0.5))
    if 0.45 <= np.max(extents / scale) <= EDGE:
        return scale
    if 0 < extents.max() <= EDGE:
        return scales[0]
    raise InputError(
        f"its trajectory reaches {extents.max():.4g}, which is the edge of its k-space in no "
        "usual unit; scale it to end at 0.5"
    )


def _supported_side(points: Array) -> float:
    """By Nyquist, from the spacing along the readouts or between a spiral's turns, if finer."""
    path = points @ [1, 1j]
    step = np.quantile(np.abs(np.diff(path)), 0.75) if path.shape[-1] > 1 else 0
    turns = np.abs(np.angle(path[:, 1:] * path[:, :-1].conj())) / (2 * math.pi)
    inner, outer = 0.05, 0.25
    counted = (np.abs(path[:, 1:]) > inner) & (np.abs(path[:, 1:]) < outer) & (turns < 0.25)
    return max(1 / step if step else 0, turns[counted].sum() / (outer - inner))


def _coordinate_axis(stored: Variable) -> int | None:
    axes = [axis for axis in stored.axes if stored.shape[axis] in (2, 3)]
    return axes[0 if stored.column_major else -1] if axes else None


def _may_be_points(stored: Variable) -> bool:
    return stored.kind == "c" or (stored.kind == "f" and _coordinate_axis(stored) is not None)
