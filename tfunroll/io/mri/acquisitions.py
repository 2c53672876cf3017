"""ISMRMRD files, which list readouts in the order in which they were acquired."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.mri.arrays import THREE_D
from tfunroll.io.mri.extra import library
from tfunroll.io.mri.header import Header
from tfunroll.io.mri.scan import Scan, counted
from tfunroll.types import Array

_FRAME_COUNTERS = ("repetition", "set", "phase", "contrast", "slice")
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


@dataclass(frozen=True)
class _Readouts:
    """Puts readouts on the grid. `heads` has the header of each one in the file."""

    path: Path
    dataset: str
    heads: Array
    shape: tuple[int, int, int]
    line_offset: int

    def grid(self, chosen: Array) -> Array:
        """Samples that were acquired more than once are averaged."""
        coils, rows, columns = self.shape
        total, counts = np.zeros(self.shape, np.complex64), np.zeros((rows, columns), np.float32)
        with library("h5py").File(self.path, "r") as file:
            records = file[self.dataset][np.flatnonzero(chosen)]
        heads = self.heads[chosen]
        for head, is_reversed, values in zip(
            heads, _flagged(heads, "REVERSE"), records["data"], strict=True
        ):
            samples = values.view(np.complex64).reshape(coils, -1)
            before, count = int(head["discard_pre"]), samples.shape[1]
            samples = samples[:, before : count - int(head["discard_post"])]
            length = samples.shape[1]
            centre = (int(head["center_sample"]) or count // 2) - before
            start = min(max(rows // 2 - centre, 0), rows - length)
            line = int(head["idx"]["kspace_encode_step_1"]) + self.line_offset
            total[:, start : start + length, line] += samples[:, ::-1] if is_reversed else samples
            counts[start : start + length, line] += 1
        return total / np.maximum(counts, 1)


def open_ismrmrd(path: Path, group: Any) -> Scan:
    header = Header(group["xml"][()])
    heads = group["data"].fields("head")[()]
    usable = ~_flagged(heads, *_NOT_IMAGING) & (heads["encoding_space_ref"] == 0)
    calibration = usable & _flagged(heads, "PARALLEL_CALIBRATION")
    calibration &= ~_flagged(heads, "PARALLEL_CALIBRATION_AND_IMAGING")
    imaging = usable & ~calibration
    if not imaging.any():
        raise InputError("it holds no imaging readouts")
    shape = _grid_shape(heads[usable], header)
    readouts = _Readouts(
        path, group["data"].name, heads, shape, _line_offset(heads[usable], header, shape[2])
    )
    counters = np.stack([heads["idx"][name] for name in _FRAME_COUNTERS], axis=1)
    frames = np.unique(counters[imaging], axis=0)
    # A separate reference scan may have another contrast, so it stays out of the image.
    mode = header.text("parallelImaging/calibrationMode")
    is_separate = calibration.any() and mode in ("separate", "external")

    def read(index: int) -> Array:
        in_frame = (counters == frames[index]).all(axis=1)
        if np.ptp(_flagged(heads[imaging & in_frame], "REVERSE").astype(int)):
            raise InputError("its readouts alternate in direction, as in EPI, which is unsupported")
        kspace = readouts.grid(imaging & in_frame)
        if is_separate or not (calibration & in_frame).any():
            return kspace
        return np.where(kspace.any(axis=0), kspace, readouts.grid(calibration & in_frame))

    def read_calibration(index: int) -> Array:
        # One reference serves all repetitions and contrasts of its slice.
        return readouts.grid(calibration & (counters[:, -1] == frames[index, -1]))

    counts = {name: len(np.unique(frames[:, at])) for at, name in enumerate(_FRAME_COUNTERS)}
    volumes, uneven = divmod(len(frames), counts["slice"])
    counts |= {"average": len(np.unique(heads["idx"]["average"][imaging])), "coil": shape[0]}
    notes = ["ISMRMRD k-space", *(counted(n, name) for name, n in counts.items() if n > 1)]
    if calibration.any():
        use = "used for the coil sensitivities only" if is_separate else "included"
        notes.append(f"calibration lines {use}")
    if not usable.all():
        notes.append(f"{counted(np.count_nonzero(~usable), 'noise or auxiliary readout')} left out")
    scan = Scan(
        (len(frames), *shape),
        read,
        stored_as_image=False,
        assumptions=tuple(notes),
        volumes=1 if uneven else volumes,
        calibration=read_calibration if is_separate else None,
    )
    return header.describe(scan)


def _flagged(heads: Array, *names: str) -> Array:
    ismrmrd = library("ismrmrd")
    bits = sum(1 << (getattr(ismrmrd, f"ACQ_IS_{name}") - 1) for name in names)
    return heads["flags"] & np.uint64(bits) != 0


def _grid_shape(heads: Array, header: Header) -> tuple[int, int, int]:
    if np.ptp(heads["idx"]["kspace_encode_step_2"]):
        raise InputError(THREE_D)
    if np.ptp(heads["active_channels"]):
        raise InputError("its readouts differ in their number of coils")
    rows, columns = header.matrix("encodedSpace")
    lengths = heads["number_of_samples"].astype(int) - heads["discard_pre"] - heads["discard_post"]
    lines = int(np.ptp(heads["idx"]["kspace_encode_step_1"])) + 1
    if lengths.max() > rows or lines > columns:
        raise InputError(
            f"its {lines} lines of {lengths.max()} samples do not fit its header's {rows}x{columns}"
        )
    return int(heads["active_channels"][0]), rows, columns


def _line_offset(heads: Array, header: Header, columns: int) -> int:
    """Moves the header's centre line to the middle, as far as the lines stay on the grid."""
    lines = heads["idx"]["kspace_encode_step_1"].astype(int)
    offset = columns // 2 - header.centre_line if header.centre_line else 0
    return int(np.clip(offset, -lines.min(), columns - 1 - lines.max()))
