"""Cartesian ISMRMRD scans, 2-D and 3-D, as slices with their calibration."""

from collections.abc import Callable
from functools import lru_cache
from threading import Lock
from typing import Any

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.mri.grids import grid_for, kept_rows
from tfunroll.io.mri.header import Axis, Header
from tfunroll.io.mri.interleaving import gathered
from tfunroll.io.mri.readouts import Frames, Readouts
from tfunroll.io.mri.references import is_separate, separate_calibration
from tfunroll.io.mri.scan import Readout, Scan, voxel_size_of, with_crop
from tfunroll.io.mri.variables import check_fits_in_memory
from tfunroll.types import Array


def cartesian_scan(frames: Frames, references: Readouts, xml: Array) -> Scan:
    """`references` are the readouts that serve calibration alone."""
    header, coils = Header(xml), frames.readouts.coils
    grid = grid_for(frames.readouts, header)
    are_embedded = len(references) > 0 and not is_separate(references, header, grid)

    def read(index: int) -> Array:
        own = frames[index]
        if np.ptp(own.flagged("REVERSE").astype(int)):
            raise InputError("its readouts alternate in direction, as in EPI, which is unsupported")
        kspace = grid.filled(own)
        if are_embedded and (extra := references[frames.includes(index, references)]):
            np.copyto(kspace, grid.filled(extra), where=~kspace.any(axis=0))
        return kspace

    def peers(index: int) -> list[tuple[int, ...]]:
        return [frames.alike(index, "slice", "contrast", "set"), frames.alike(index, "slice")]

    calibration, notes = None, ["calibration lines included"] * are_embedded
    if references and not are_embedded:
        calibration, note = separate_calibration(frames, references, xml, grid)
        notes.append(note)
    if calibration is None and len(frames) > len(frames.positions):
        calibration = gathered(read, peers)

    kept = [kept_rows(header, grid.sizes[0]), *map(Axis.kept, header.axes[1:], grid.sizes[1:])]
    pitches = list(map(Axis.pitch, header.axes, grid.sizes, kept))
    if not (slices := grid.slices):
        thickness = header.axes[2].wanted_mm or header.axes[2].encoded_mm
        scan = Scan(
            (len(frames), coils, grid.sizes[0], grid.sizes[1]),
            read,
            stored_as_image=False,
            assumptions=tuple(notes),
            voxel_size=voxel_size_of(*pitches[:2], thickness),
            volumes=frames.volumes,
            calibration=calibration,
        )
        return with_crop(scan, kept[:2])
    check_fits_in_memory((coils, slices, *grid.sizes[1:]))
    scan = Scan(
        (len(frames) * slices, coils, grid.sizes[1], grid.sizes[2]),
        _sliced(read, slices),
        stored_as_image=False,
        assumptions=(*notes, f"3-D, as {slices} slices along the readout"),
        voxel_size=voxel_size_of(*pitches[1:], pitches[0]),
        volumes=len(frames),
        calibration=calibration and _sliced(calibration, slices),
        readout=Readout(0, grid.sizes[0]),
    )
    return with_crop(scan, kept[1:])


def _sliced(read: Callable[[int], Array | None], slices: int) -> Callable[[int], Any]:
    """Threads that want slices of one volume wait for one reading of it."""
    last, lock = lru_cache(1)(read), Lock()

    def read_slice(index: int) -> Array | None:
        with lock:
            volume = last(index // slices)
        return None if volume is None else volume[:, index % slices]

    return read_slice
