"""Radial, spiral and other scans whose samples come with a trajectory."""

import math
from itertools import permutations

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.mri.arrays import as_complex, counted_volumes, with_axes_from_zero
from tfunroll.io.mri.header import TOLERANCE, Header
from tfunroll.io.mri.readouts import Frames
from tfunroll.io.mri.scan import (
    Hints,
    Samples,
    Scan,
    counted,
    finite,
    off_the_grid,
    voxel_size_of,
    with_crop,
)
from tfunroll.io.mri.trajectories import (
    EDGE,
    THREE_D,
    Shape,
    Trajectory,
    scale_and_shape,
    stated_scale,
)
from tfunroll.io.mri.variables import Variable, choose, only, preferred
from tfunroll.types import Array


def samples_scan(
    variables: list[Variable],
    trajectory: Trajectory,
    hints: Hints,
    shape: Shape | None,
    volume_axes: tuple[int, ...] = (),
) -> Scan:
    """A plain array, whose axes are matched to the trajectory's by their sizes."""
    if hints.variable is None:
        variables = preferred(
            variables,
            lambda each: each.name not in trajectory.beside,
            lambda each: _matches(each, trajectory, Hints()),
            lambda each: each.kind == "c",
        )
    stored = choose(variables, hints.variable, "--variable")
    hints = with_axes_from_zero(hints, stored.shape)
    variable, notes = as_complex(stored, hints)
    if not (matches := _matches(variable, trajectory, hints)):
        raise InputError(
            f"its shape, {stored.shape}, does not fit a trajectory of {trajectory.stored.shape}"
        )
    sample_axes = [matches[0][axis] for axis in trajectory.sample_axes]
    frame_axes = [matches[0][axis] for axis in trajectory.frame_axes]
    others = [axis for axis in variable.axes if axis not in sample_axes]
    unnamed = [axis for axis in others if axis not in (*frame_axes, *volume_axes, hints.slice_axis)]
    if hints.coil_axis is None and len(unnamed) > 1:
        raise InputError(
            f"in its shape, {stored.shape}, several axes could hold the coils; give --coil-axis"
        )
    coil_axes = unnamed if hints.coil_axis is None else [hints.coil_axis]
    slice_axes = [axis for axis in others if axis not in coil_axes]
    slice_axes.sort(key=lambda a: (a not in volume_axes, -a if variable.column_major else a))
    counts = [variable.shape[axis] for axis in slice_axes]
    coils = math.prod(variable.shape[axis] for axis in coil_axes)
    scale, shape, unit = scale_and_shape(trajectory.points, shape)

    def read(index: int) -> Samples:
        places = dict(zip(slice_axes, map(int, np.unravel_index(index, counts or 1)), strict=False))
        values = variable.part({axis: only(place) for axis, place in places.items()})
        values = np.moveaxis(values, sample_axes, range(-len(sample_axes), 0))
        frame = 0
        for axis in frame_axes:
            frame = frame * variable.shape[axis] + places[axis]
        points = trajectory.points[frame]
        density = None if trajectory.density is None else trajectory.density[frame]
        return _within_reach(values.reshape(coils, *points.shape[:-1]), points / scale, density)

    notes = [f"variable {stored.name}"] * bool(stored.name) + ["non-Cartesian k-space", *notes]
    notes += [f"{counted(coils, 'coil')} on axis {axis}" for axis in coil_axes if coils > 1]
    notes.append(f"trajectory {trajectory.stored.name} in {unit}".replace("  ", " "))
    notes += [f"density weights {name}" for name in trajectory.beside[1:]]
    notes.append(f"{shape[0]}x{shape[1]} pixels")
    scan = Scan((math.prod(counts), coils, *shape), off_the_grid, False, tuple(notes), samples=read)
    return counted_volumes(scan, variable, slice_axes, volume_axes)


def readouts_scan(frames: Frames, header: Header, given: Trajectory | None) -> Scan:
    """An ISMRMRD file. A trajectory that is given takes the place of the stored one."""
    if np.ptp(frames.readouts.counter("kspace_encode_step_2")):
        raise InputError(THREE_D)
    readout, phase, partition = header.axes
    wanted = np.array([readout.wanted, phase.wanted])
    if not wanted.all():
        raise InputError("its header has no reconstruction size")
    pitch = np.array([readout.wanted_mm, phase.wanted_mm]) / wanted
    # Of the encoded space only x is of use, as y often counts spokes.
    coarser = readout.encoded_mm / (readout.encoded * pitch[0] or math.inf)
    if coarser > 1 + TOLERANCE:
        wanted, pitch = np.rint(wanted / coarser).astype(int), pitch * coarser
    # What an oversampled readout sees beyond the field of view would otherwise fold into it.
    oversampling = np.clip(readout.encoded_mm / (readout.wanted_mm or math.inf), 1, 2)
    rows, columns = np.rint(wanted * oversampling).astype(int).tolist()

    def stored(index: int) -> tuple[Array, Array, Array | None]:
        values, points = zip(*frames[index].records(), strict=True)
        kspace, path = np.concatenate(values, axis=1), np.concatenate(points)
        if len(set(map(len, points))) == 1:
            kspace = kspace.reshape(len(kspace), len(points), -1)
            path = np.array(points)
        if given is None:
            return kspace, *_with_density(finite(path))
        frame = index * len(given.points) // len(frames)
        if frames.volumes % len(given.points) or given.points[frame].size != 2 * kspace[0].size:
            raise InputError(
                f"its {counted(len(points), 'readout')} of {len(points[0])} samples do not fit a "
                f"trajectory of {given.stored.shape}"
            )
        density = None if given.density is None else given.density[frame]
        return kspace.reshape(-1, *given.points.shape[1:3]), given.points[frame], density

    scale = stated_scale(stored(0)[1], [wanted, np.array([rows, columns])], pitch)

    def read(index: int) -> Samples:
        kspace, points, density = stored(index)
        return _within_reach(kspace, points / scale, density)

    kind = header.trajectory if header.trajectory in ("radial", "spiral") else "non-Cartesian"
    scan = Scan(
        (len(frames), frames.readouts.coils, rows, columns),
        off_the_grid,
        stored_as_image=False,
        assumptions=(f"a {kind} trajectory",),
        voxel_size=voxel_size_of(*pitch, partition.wanted_mm),
        volumes=frames.volumes,
        samples=read,
    )
    return with_crop(scan, wanted.tolist())


def _with_density(path: Array) -> tuple[Array, Array | None]:
    """Gadgetron keeps the density weights as a third coordinate."""
    if path.shape[-1] < 2:
        raise InputError("it is non-Cartesian, but holds no trajectory; give --trajectory")
    if path.shape[-1] == 2 or not np.ptp(third := path[..., 2]):
        return path[..., :2], None
    if third.min() < 0:
        raise InputError(THREE_D)
    return path[..., :2], third


def _within_reach(kspace: Array, points: Array, density: Array | None) -> Samples:
    """Without the ends of the readouts that are finer than the image's pixels."""
    kept = np.abs(points).reshape(-1, *points.shape[-2:]).max(axis=(0, 2)) <= EDGE
    if not kept.any():
        raise InputError("none of its samples lie within the image's k-space")
    return Samples(
        finite(kspace[..., kept].astype(np.complex64)),
        points[..., kept, :].astype(np.float32),
        None if density is None else density[..., kept].astype(np.float32),
    )


def _matches(variable: Variable, trajectory: Trajectory, hints: Hints) -> list[dict[int, int]]:
    """Ways to give each of the trajectory's axes one of the array's, the likeliest first."""
    wanted = sorted(trajectory.sample_axes + trajectory.frame_axes)
    free = [
        axis
        for axis in variable.axes[:8]
        if axis != hints.coil_axis and (axis != hints.slice_axis or trajectory.frame_axes)
    ]
    sizes = [trajectory.stored.shape[axis] for axis in wanted]
    orders = [
        order
        for order in permutations(free, len(wanted))
        if [variable.shape[axis] for axis in order] == sizes
    ]
    # NumPy's users put the coils first, and those of MATLAB and BART last.
    side = 1 if variable.column_major else -1
    orders.sort(key=lambda order: (list(order) != sorted(order), side * sum(order)))
    return [dict(zip(wanted, order, strict=True)) for order in orders]
