"""The centred orthonormal Fourier transform, with the centre at [rows // 2, columns // 2]."""

from typing import Any

import numpy as np
import scipy.fft

from tfunroll.types import Array

PLANE = (-2, -1)


def to_kspace(images: Array, axes: tuple[int, ...] = PLANE) -> Array:
    spectrum = scipy.fft.fftn(scipy.fft.ifftshift(images, axes), axes=axes, norm="ortho")
    return scipy.fft.fftshift(spectrum, axes)


def to_images(kspace: Array, axes: tuple[int, ...] = PLANE) -> Array:
    images = scipy.fft.ifftn(scipy.fft.ifftshift(kspace, axes), axes=axes, norm="ortho")
    return scipy.fft.fftshift(images, axes)


def centred_on(kspace: Array, axis: int, echo: int, size: int) -> Array:
    """Padded with zeros to `size` along an axis, with the sample at `echo` in the middle."""
    widths = np.zeros((kspace.ndim, 2), int)
    widths[axis, 1] = size - kspace.shape[axis]
    return np.roll(np.pad(kspace, widths), size // 2 - echo, axis)


def padded(values: Array, sides: tuple[int, ...]) -> Array:
    """The last axes, padded with zeros or cut to `sides` about their centres."""
    result = np.zeros((*values.shape[: -len(sides)], *sides), values.dtype)
    kept = np.minimum(values.shape[-len(sides) :], sides)

    def window(array: Array) -> Array:
        starts = np.array(array.shape[-len(sides) :]) // 2 - kept // 2
        index: tuple[Any, ...] = (..., *map(slice, starts, starts + kept))
        return array[index]

    window(result)[...] = window(values)
    return result
