"""Cartesian ISMRMRD scans: readouts put on a grid by the header's centre and limits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from threading import Lock
from typing import TypeVar

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.mri.fourier import padded, to_images
from tfunroll.io.mri.header import TOLERANCE, Axis, Header
from tfunroll.io.mri.interleaving import gathered
from tfunroll.io.mri.readouts import Frames, Readouts
from tfunroll.io.mri.scan import Readout, Scan, voxel_size_of, with_crop
from tfunroll.io.mri.variables import check_fits_in_memory
from tfunroll.types import Array

STEPS = ("kspace_encode_step_1", "kspace_encode_step_2")
Frame = TypeVar("Frame")


@dataclass(frozen=True)
class _Grid:
    sizes: tuple[int, ...]
    """Along the readout, the phase encoding and the partitions."""
    centres: tuple[int, ...]
    """The two encoding steps of the zero frequency."""
    readout: Axis
    slices: int | None
    """Of a 3-D scan: how many to keep of the transformed readout."""

    def filled(self, readouts: Readouts) -> Array:
        """(coils, rows, columns), or (coils, slices, rows, columns). Repeats are averaged."""
        length, *plane = self.sizes
        total = np.zeros((*plane, readouts.coils, self.slices or length), np.complex64)
        counts = np.zeros((*plane, 1, 1), np.float32)
        # The transform is periodic, so a step just beyond one end belongs at the other.
        places = [
            (readouts.counter(step) - centre + size // 2) % size
            for step, centre, size in zip(STEPS, self.centres, plane, strict=True)
        ]
        starts = length // 2 - _echo_centres(readouts, self.readout)
        for (samples, _), is_reversed, start, *place in zip(
            readouts.records(), readouts.flagged("REVERSE"), starts, *places, strict=True
        ):
            line = np.zeros((len(samples), length), np.complex64)
            along = np.arange(start, start + samples.shape[1]) % length
            line[:, along] = samples[:, ::-1] if is_reversed else samples
            total[*place] += padded(to_images(line, (-1,)), (self.slices,)) if self.slices else line
            counts[*place] += 1
        total /= np.maximum(counts, 1)
        kspace = total.transpose(2, 3, 0, 1)
        return kspace if self.slices else kspace[..., 0]


def cartesian_scan(frames: Frames, references: Readouts, xml: Array) -> Scan:
    """`references` are the readouts that serve calibration alone."""
    header, imaging = Header(xml), frames.readouts
    grid = _grid(imaging, header)
    is_separate = _is_separate(references, header, grid)

    def read_frame(index: int) -> Array:
        own = frames[index]
        if np.ptp(own.flagged("REVERSE").astype(int)):
            raise InputError("its readouts alternate in direction, as in EPI, which is unsupported")
        kspace, extra = grid.filled(own), references[frames.includes(index, references)]
        if is_separate or not extra:
            return kspace
        return np.where(kspace.any(axis=0), kspace, grid.filled(extra))

    calibration: Callable[[int], Array | None] | None = None
    notes = ["calibration lines included"] * bool(references and not is_separate)
    if is_separate:
        calibration, note = _separate(frames, references, xml, grid)
        notes.append(note)
    read = _last_kept(read_frame) if grid.slices else read_frame
    if calibration is None and len(frames) > len(frames.positions):
        calibration = gathered(
            read,
            lambda at: [frames.alike(at, "slice", "contrast", "set"), frames.alike(at, "slice")],
        )

    kept = [_kept_rows(header, grid.sizes[0]), *map(Axis.kept, header.axes[1:], grid.sizes[1:])]
    pitches = list(map(Axis.pitch, header.axes, grid.sizes, kept))
    if not (slices := grid.slices):
        thickness = header.axes[2].wanted_mm or header.axes[2].encoded_mm
        scan = Scan(
            (len(frames), imaging.coils, grid.sizes[0], grid.sizes[1]),
            read,
            stored_as_image=False,
            assumptions=tuple(notes),
            voxel_size=voxel_size_of(*pitches[:2], thickness),
            volumes=frames.volumes,
            calibration=calibration,
        )
        return with_crop(scan, kept[:2])
    check_fits_in_memory((imaging.coils, slices, *grid.sizes[1:]))
    references_of = _last_kept(calibration or (lambda frame: None))

    def calibration_plane(index: int) -> Array | None:
        volume = references_of(index // slices)
        return None if volume is None else volume[:, index % slices]

    scan = Scan(
        (len(frames) * slices, imaging.coils, grid.sizes[1], grid.sizes[2]),
        lambda index: read(index // slices)[:, index % slices],
        stored_as_image=False,
        assumptions=(*notes, f"3-D, as {slices} slices along the readout"),
        voxel_size=voxel_size_of(*pitches[1:], pitches[0]),
        volumes=len(frames),
        calibration=calibration and calibration_plane,
        readout=Readout(0, grid.sizes[0]),
    )
    return with_crop(scan, kept[1:])


def _last_kept(read: Callable[[int], Frame]) -> Callable[[int], Frame]:
    """Threads that want slices of one volume wait for one reading of it."""
    cached, lock = lru_cache(1)(read), Lock()

    def read_once(index: int) -> Frame:
        with lock:
            return cached(index)

    return read_once


def _grid(imaging: Readouts, header: Header) -> _Grid:
    readout, *others = header.axes
    if (longest := imaging.lengths.max()) > max(readout.encoded, readout.at_full_resolution):
        raise InputError(
            f"its readouts of {longest} samples do not fit its header's {readout.encoded}"
        )
    echoes = _echo_centres(imaging, readout)
    sizes = [readout.grid(int(echoes.max()), int(np.max(imaging.lengths - echoes)) - 1)]
    centres = []
    for axis, steps in zip(others, map(imaging.counter, STEPS), strict=True):
        first, last = int(steps.min()), int(steps.max())
        if last - first > max(axis.encoded - 1, axis.maximum - axis.minimum, 0):
            raise InputError(f"its {last - first + 1} lines do not fit its header's {axis.encoded}")
        centre = axis.centre or (
            axis.encoded // 2 if last < axis.encoded else (first + last + 1) // 2
        )
        centres.append(centre)
        sizes.append(max(axis.grid(centre - first, last - centre), 1))
    if not np.ptp(imaging.counter(STEPS[1])):
        return _Grid((*sizes[:2], 1), tuple(centres), readout, None)
    return _Grid(tuple(sizes), tuple(centres), readout, _kept_rows(header, sizes[0]))


def _echo_centres(readouts: Readouts, axis: Axis) -> Array:
    """Each one's sample at the zero frequency, among those that are kept and in forward order."""
    heads = readouts.heads
    counts = heads["number_of_samples"].astype(int)
    usual = counts // 2
    if axis.centre:
        usual = np.where(counts == axis.encoded, axis.centre, usual)
        usual = np.where(
            counts == axis.maximum - axis.minimum + 1, axis.centre - axis.minimum, usual
        )
    skipped = np.where(readouts.flagged("REVERSE"), heads["discard_post"], heads["discard_pre"])
    return np.where(heads["center_sample"], heads["center_sample"], usual) - skipped


def _kept_rows(header: Header, size: int) -> int:
    readout, phase, _ = header.axes
    # Some headers double the readout's matrix for oversampling, but not its field of view.
    if size == 2 * readout.wanted and phase.encoded != 2 * phase.wanted:
        return min(readout.wanted, readout.kept(size))
    return readout.kept(size)


def _is_separate(references: Readouts, header: Header, grid: _Grid) -> bool:
    """A reference scan of its own may have another contrast, so it stays out of the image."""
    if not references:
        return False
    mode, lines = header.text("parallelImaging/calibrationMode"), references.counter(STEPS[0])
    if mode in ("separate", "external") or references.heads["encoding_space_ref"].any():
        return True
    return not lines.min() - 1 <= grid.centres[0] <= lines.max() + 1


def _separate(
    frames: Frames, references: Readouts, xml: Array, grid: _Grid
) -> tuple[Callable[[int], Array | None] | None, str]:
    encoding = int(references.heads["encoding_space_ref"][0])
    references = references[references.heads["encoding_space_ref"] == encoding]
    own, imaged = Header(xml, encoding).axes, Header(xml).axes
    field, wanted = [
        [axis.encoded_mm for axis in axes[: 3 if grid.slices else 2]] for axes in (own, imaged)
    ]
    if references.coils != frames.readouts.coils or not np.allclose(field, wanted, TOLERANCE):
        return None, "reference scan of other coils or another field of view left out"
    if not encoding:
        both = frames.readouts[frames.readouts.flagged("PARALLEL_CALIBRATION_AND_IMAGING")]
        references = references.joined(both)

    @lru_cache(1)
    def of_slice(number: int) -> Array | None:
        lines = references[references.counter("slice") == number]
        if not lines:
            return None
        lines = lines[lines.counter("contrast") == lines.counter("contrast").min()]
        strongest = np.argmax([np.linalg.norm(samples) for samples, _ in lines.records()])
        centres = tuple(
            _reference_centre(steps, steps[strongest], axis)
            for steps, axis in zip(map(lines.counter, STEPS), own[1:], strict=True)
        )
        # A reference may be finer than the image, and what lies beyond the grid would wrap round.
        for step, centre, size in zip(STEPS, centres, grid.sizes[1:], strict=True):
            places = lines.counter(step) - centre + size // 2
            lines = lines[(places >= 0) & (places < size)]
        return replace(grid, centres=centres, readout=own[0]).filled(lines)

    note = "calibration lines used for the coil sensitivities only"
    return lambda index: of_slice(frames.counters[index, -1]), note


def _reference_centre(steps: Array, strongest: int, axis: Axis) -> int:
    """Its lines are numbered as the image's are, or else by themselves about their middle."""
    middle = int(steps.min() + steps.max() + 1) // 2
    if steps.min() <= axis.centre <= steps.max() and axis.centre:
        return min(axis.centre, middle, key=lambda centre: abs(centre - strongest))
    return middle
