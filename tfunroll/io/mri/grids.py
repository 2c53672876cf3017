"""Cartesian ISMRMRD readouts, put on a grid by the header's centre and limits."""

from dataclasses import dataclass

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.mri.fourier import padded, to_images
from tfunroll.io.mri.header import Axis, Header
from tfunroll.io.mri.readouts import STEPS, Readouts
from tfunroll.types import Array


@dataclass(frozen=True)
class Grid:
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
            along = start + np.arange(samples.shape[1])[:: -1 if is_reversed else 1]
            # Only a reference scan may be longer than the grid, and it loses its ends.
            inside = (along % length == along) | (len(along) <= length)
            line[:, along[inside] % length] = samples[:, inside]
            total[*place] += padded(to_images(line, (-1,)), (self.slices,)) if self.slices else line
            counts[*place] += 1
        total /= np.maximum(counts, 1)
        kspace = total.transpose(2, 3, 0, 1)
        return kspace if self.slices else kspace[..., 0]


def grid_for(imaging: Readouts, header: Header) -> Grid:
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
        return Grid((*sizes[:2], 1), tuple(centres), readout, None)
    return Grid(tuple(sizes), tuple(centres), readout, kept_rows(header, sizes[0]))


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


def kept_rows(header: Header, size: int) -> int:
    readout, phase, _ = header.axes
    # Some headers double the readout's matrix for oversampling, but not its field of view.
    if size == 2 * readout.wanted and phase.encoded != 2 * phase.wanted:
        return min(readout.wanted, readout.kept(size))
    return readout.kept(size)
