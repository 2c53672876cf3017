"""HDF5 files with an array named `kspace`: those of fastMRI and of Calgary-Campinas."""

from collections.abc import Callable
from dataclasses import asdict, replace

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.mri.arrays import array_scan
from tfunroll.io.mri.fourier import centred_on, padded, to_images, to_kspace
from tfunroll.io.mri.header import EPI, TOLERANCE, Axis, Header
from tfunroll.io.mri.scan import Hints, Scan, counted, voxel_size_of, with_crop
from tfunroll.io.mri.variables import Index, Variable, only
from tfunroll.types import Array

_TARGETS = ("reconstruction_rss", "reconstruction_esc")


def open_kspace(variables: dict[str, Variable], header: Header | None, hints: Hints) -> Scan:
    kspace = variables["kspace"]
    targets = [variables[name].shape[-2:] for name in _TARGETS if name in variables]
    if header and header.trajectory != "cartesian":
        raise InputError("its header says that it is non-Cartesian; give --trajectory")
    if kspace.kind == "c" and len(kspace.shape) == 5 and "calibration_data" in variables:
        scan = _prostate(variables, header)
    elif _has_interleaved_parts(kspace) and not (header or targets):
        return _calgary_campinas(kspace, hints)
    else:
        scan = _knee_or_brain(variables, hints, is_certain=bool(header or targets))
        if header:
            scan = _centred(scan, header.axes[1])
    if header:
        kept = map(Axis.kept, header.axes, scan.shape[2:])
        pitches = map(Axis.pitch, header.axes, scan.shape[2:], kept)
        scan = replace(scan, voxel_size=voxel_size_of(*pitches, header.axes[2].wanted_mm))
        targets.insert(0, tuple(axis.wanted for axis in header.axes[:2]))
    if not targets or not (scan := with_crop(scan, targets[0])).crop:
        return scan
    # fastMRI rounds the margin down, which at odd sizes is a pixel off the transform's centre.
    top, left = ((size - kept) // 2 for size, kept in zip(scan.shape[2:], scan.crop, strict=True))
    return replace(scan, crop_start=(top, left))


def _knee_or_brain(variables: dict[str, Variable], hints: Hints, is_certain: bool) -> Scan:
    kspace = variables["kspace"]
    axes = len(kspace.shape) - (kspace.kind != "c")
    layout = Hints(
        domain="kspace",
        centring="centred",
        slice_axis={3: 0, 4: 0}.get(axes),
        coil_axis={4: 1}.get(axes),
        image_origin="centred",
    )
    # Any file may call an array kspace, so the layout is certain only beside fastMRI's other parts.
    if is_certain:
        if (hints.coil_axis, hints.slice_axis, hints.readout_axis) != (None, None, None):
            layout = replace(layout, coil_axis=None, slice_axis=None)
        hints = _overruled(layout, hints)
    scan = array_scan(kspace, hints, usual=layout)
    if "mask" not in variables or variables["mask"].shape != scan.shape[3:]:
        return scan
    lines = variables["mask"].part({}) != 0
    masked = replace(scan, read=lambda index: scan.read(index) * lines)
    return masked.noted(f"its mask of {lines.sum()} in {lines.size} lines")


def _centred(scan: Scan, phase: Axis) -> Scan:
    """If only the acquired lines of a partial Fourier scan are stored, they are put in place."""
    slices, coils, rows, lines = scan.shape
    centre = phase.centre - phase.minimum
    if lines != phase.maximum - phase.minimum + 1 or not 0 < centre < lines:
        return scan
    if abs(centre - lines // 2) <= 1:
        return scan
    columns = max(phase.grid(centre, lines - 1 - centre), lines)

    def read(index: int) -> Array:
        return centred_on(scan.read(index), -1, centre, columns)

    placed = replace(scan, shape=(slices, coils, rows, columns), read=read)
    return placed.noted(f"{lines} lines placed among {columns}")


def _prostate(variables: dict[str, Variable], header: Header | None) -> Scan:
    """(averages, slices, coils, readout, lines), where the averages take turns with the lines."""
    if "coil_sens_maps" in variables:
        raise InputError(f"{EPI}: of fastMRI's prostate scans, the T2 ones are read")
    kspace, reference = variables["kspace"], variables["calibration_data"]
    averages, slices, coils, rows, lines = kspace.shape
    if reference.shape[:2] != (slices, coils) or len(reference.shape) != 4:
        raise InputError(f"its calibration_data, {reference.shape}, does not fit {kspace.shape}")
    # The published images are interpolated to square pixels, and are upside down.
    columns = header.axes[1].at_full_resolution if header else 0
    columns = max(rows if abs(columns - rows) <= TOLERANCE * rows else columns or rows, lines)

    def as_published(read: Callable[[int], Array]) -> Callable[[int], Array]:
        def flipped(index: int) -> Array:
            stored = padded(read(index), (rows, columns))
            turned = to_kspace(to_images(stored, (-2,))[:, ::-1], (-2,))
            # Missing samples stay exactly zero.
            return turned * np.roll(stored[:, ::-1] != 0, 1 - rows % 2, axis=1)

        return flipped

    def averaged(index: int) -> Array:
        repeats = kspace.part({1: only(index)})[:, 0]
        return repeats.sum(axis=0) / np.maximum(repeats.any(axis=1).sum(axis=0, dtype="f4"), 1)

    counts = {"average": averages, "slice": slices, "coil": coils}
    return Scan(
        (slices, coils, rows, columns),
        as_published(averaged),
        stored_as_image=False,
        assumptions=("fastMRI prostate k-space", *(counted(n, name) for name, n in counts.items())),
        calibration=as_published(lambda index: reference.part({0: only(index)})[0]),
    )


def _has_interleaved_parts(kspace: Variable) -> bool:
    channels = kspace.shape[-1]
    return kspace.kind in "if" and len(kspace.shape) == 4 and channels > 2 and channels % 2 == 0


def _calgary_campinas(stored: Variable, hints: Hints) -> Scan:
    """(slices, rows, columns, channels), with each coil's real and imaginary parts side by side."""

    def read(index: Index) -> Array:
        channels = np.ascontiguousarray(stored.read((*index[:3], slice(None))), np.float32)
        return channels.view(np.complex64)[..., index[3]]

    shape = (*stored.shape[:3], stored.shape[3] // 2)
    layout = Hints(
        domain="kspace", coil_axis=3, slice_axis=0 if hints.readout_axis is None else None
    )
    scan = array_scan(
        replace(stored, shape=shape, kind="c", read=read),
        _overruled(layout, hints),
        usual=Hints(centring="centred", image_origin="corner"),
    )
    return scan.noted("real and imaginary parts in turn, as in Calgary-Campinas")


def _overruled(layout: Hints, hints: Hints) -> Hints:
    return replace(layout, **{k: v for k, v in asdict(hints).items() if v is not None})
