"""ISMRMRD files, which list readouts in the order in which they were acquired."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.mri.cartesian import cartesian_scan
from tfunroll.io.mri.header import Header
from tfunroll.io.mri.noncartesian import readouts_scan
from tfunroll.io.mri.placement import UNPLACED, affine_of, step_between
from tfunroll.io.mri.readouts import COUNTERS, STEPS, Frames, Readouts
from tfunroll.io.mri.scan import Scan, counted, finite
from tfunroll.io.mri.trajectories import Trajectory
from tfunroll.types import Array

_NOT_IMAGING = (
    "NOISE_MEASUREMENT",
    "NAVIGATION_DATA",
    "PHASECORR_DATA",
    "HPFEEDBACK_DATA",
    "DUMMYSCAN_DATA",
    "RTFEEDBACK_DATA",
    "SURFACECOILCORRECTIONSCAN_DATA",
    "PHASE_STABILIZATION_REFERENCE",
    "PHASE_STABILIZATION",
)


def open_ismrmrd(path: Path, group: Any, trajectory: Trajectory | None) -> Scan:
    xml, heads = group["xml"][()], group["data"].fields("head")[()]
    header = Header(xml)
    readouts = Readouts(path, group["data"].name, np.arange(len(heads)), heads)
    usable = ~readouts.flagged(*_NOT_IMAGING)
    is_reference = usable & readouts.flagged("PARALLEL_CALIBRATION")
    is_reference &= ~readouts.flagged("PARALLEL_CALIBRATION_AND_IMAGING")
    if (is_reference == usable).all():  # A reference scan by itself.
        is_reference[:] = False
    imaging = readouts[usable & ~is_reference & (heads["encoding_space_ref"] == 0)]
    if not imaging:
        raise InputError("it holds no imaging readouts")
    frames, references = Frames(imaging), readouts[is_reference]
    if header.trajectory == "cartesian" and trajectory is None:
        scan, used = cartesian_scan(frames, references, xml), len(imaging) + len(references)
        # The noise of a mean of several readouts is lower.
        lines = np.stack(list(map(frames[0].counter, STEPS)), 1)
        share = float(np.mean(1 / np.unique(lines, return_counts=True, axis=0)[1]))
    else:
        scan, used, share = readouts_scan(frames, header, trajectory), len(imaging), 1.0

    counts = {name: len(np.unique(imaging.counter(name))) for name in (*COUNTERS, "average")}
    counts["coil"] = imaging.coils
    notes = ["ISMRMRD k-space", *(counted(n, name) for name, n in counts.items() if n > 1)]
    notes += ["slices sorted by position"] * frames.were_shuffled
    scan = _placed(replace(scan, assumptions=(*notes, *scan.assumptions)), frames, header)
    is_noise = readouts.flagged("NOISE_MEASUREMENT") & (heads["active_channels"] == imaging.coils)
    if (noise := _noise(readouts[is_noise], imaging, share)) is not None:
        scan = replace(scan, noise=noise).noted(f"a noise scan of {noise.shape[1]:,} samples")
        used += int(is_noise.sum())
    if used < len(readouts):
        return scan.noted(f"{counted(len(readouts) - used, 'auxiliary readout')} left out")
    return scan


def _noise(scans: Readouts, imaging: Readouts, share: float) -> Array | None:
    """The variance of a sample is inversely proportional to its dwell time."""
    if scans.lengths.sum() < max(4 * imaging.coils, 16):
        return None
    dwell = float(imaging.heads["sample_time_us"][0])
    parts = [
        samples * (share * (own / dwell if own > 0 and dwell > 0 else 1)) ** 0.5
        for (samples, _), own in zip(
            scans.records(), scans.heads["sample_time_us"].tolist(), strict=True
        )
    ]
    noise = finite(np.concatenate(parts, axis=1))
    if not (level := _level(noise)):
        return None
    # Some files have it at another gain. If the readouts level off far above it, that is noise.
    lines = [samples for samples, _ in imaging[:: math.ceil(len(imaging) / 64)].records()]
    inner, outer = (
        _level(np.hstack([np.array_split(line, 16, axis=1)[part] for line in lines])) * share**0.5
        for part in (12, 15)
    )
    return noise * (outer / level) if outer > 3 * level and inner < 1.15 * outer else noise


def _level(samples: Array) -> float:
    return float(np.median(np.abs(samples))) if samples.size else 0.0


def _placed(scan: Scan, frames: Frames, header: Header) -> Scan:
    """With the spacing of its slices and its affine. A position is that of the centre pixel."""
    if scan.voxel_size is None:
        return scan
    is_stack, is_3d = len(frames.positions) > 1, scan.readout is not None
    # Siemens's directions are for a forward transform to images, which mirrors the inverse's.
    directions = -frames.directions if header.is_siemens else frames.directions
    steps = np.roll(directions, -is_3d, axis=0) * np.array(scan.voxel_size)[:, None]
    if is_stack:
        is_regular = frames.is_even and frames.are_parallel and not is_3d
        if not is_regular or (step := step_between(frames.positions)) is None:
            return scan.noted(UNPLACED) if frames.positions.any() else scan
        steps[2] = step
        scan = replace(scan, voxel_size=(*scan.voxel_size[:2], float(np.linalg.norm(step))))
    sides = np.array([*(scan.crop or scan.shape[2:]), len(scan) // scan.volumes * is_3d])
    return replace(scan, affine=affine_of(steps, sides // 2, frames.positions[0]))
