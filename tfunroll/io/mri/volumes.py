"""3-D k-space in plain arrays. Transforming the readout leaves one 2-D problem for each slice."""

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.mri.domains import centring_along, normalised, partial_along
from tfunroll.io.mri.fourier import centred_on, to_images
from tfunroll.io.mri.scan import Hints
from tfunroll.io.mri.variables import Variable, check_fits_in_memory, in_memory, only
from tfunroll.types import Array


def readout_among(variable: Variable, axes: list[int]) -> int:
    """An axis along which lines are whole: the first for MATLAB and BART, or else the longest."""
    others = [axis for axis in variable.axes if axis not in axes]
    sampled = variable.part(variable.spread(others, 1)) != 0

    def is_whole(axis: int) -> bool:
        # A partial echo lacks the same samples of every line, and a few are zero by chance.
        across = tuple(other for other in range(sampled.ndim) if other != axis)
        along = sampled.any(across, keepdims=True)
        spanned = along & sampled.any(axis, keepdims=True)
        return sampled.sum() > 0.98 * spanned.sum() and not _has_gaps(along.ravel())

    if not (whole := list(filter(is_whole, axes))):
        raise InputError(
            "it is 3-D k-space that is undersampled along all three axes, so none is a readout; "
            "if one is not k-space, give --slice-axis or --coil-axis"
        )
    return whole[0] if variable.column_major else max(whole, key=variable.shape.__getitem__)


def transformed(variable: Variable, axis: int, hints: Hints) -> Variable:
    check_fits_in_memory(variable.shape)
    others = [other for other in variable.axes if other != axis]
    sample = normalised(variable.part(variable.spread(others, 32)))
    size = variable.shape[axis]
    echo = 0 if (hints.centring or centring_along(sample, axis)) == "corner" else size // 2
    if not hints.centring:
        echo, size = partial_along(sample, axis) or (echo, size)
    shape = (*variable.shape[:axis], size, *variable.shape[axis + 1 :])
    values = np.empty(shape, np.complex64, "F" if variable.column_major else "C")
    # In parts, as a volume may fill much of the memory.
    outermost = others[-1 if variable.column_major else 0]
    for place in map(only, range(variable.shape[outermost])):
        part = centred_on(variable.part({outermost: place}), axis, echo, size)
        values[(slice(None),) * outermost + (place,)] = to_images(part, (axis,))
    return in_memory(variable.name, values, variable.column_major)


def _has_gaps(sampled: Array) -> bool:
    """More than one run of missing samples, counted round the end."""
    return bool(np.count_nonzero(sampled != np.roll(sampled, 1)) > 2)
