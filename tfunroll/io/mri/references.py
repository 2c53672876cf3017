"""A reference scan among an ISMRMRD file's readouts, which is not part of the image."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from tfunroll.io.mri.grids import Grid
from tfunroll.io.mri.header import TOLERANCE, Axis, Header
from tfunroll.io.mri.readouts import STEPS, Frames, Readouts
from tfunroll.types import Array


def is_separate(references: Readouts, header: Header, grid: Grid) -> bool:
    """A reference scan of its own may have another contrast, so it stays out of the image."""
    if not references:
        return False
    mode, lines = header.text("parallelImaging/calibrationMode"), references.counter(STEPS[0])
    if mode in ("separate", "external") or references.heads["encoding_space_ref"].any():
        return True
    return not lines.min() - 1 <= grid.centres[0] <= lines.max() + 1


def separate_calibration(
    frames: Frames, references: Readouts, xml: Array, grid: Grid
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
