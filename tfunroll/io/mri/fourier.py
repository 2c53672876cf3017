"""The centred orthonormal Fourier transform, with the centre at [rows // 2, columns // 2]."""

import scipy.fft

from tfunroll.types import Array

PLANE = (-2, -1)


def to_kspace(images: Array, axes: tuple[int, ...] = PLANE) -> Array:
    spectrum = scipy.fft.fftn(scipy.fft.ifftshift(images, axes), axes=axes, norm="ortho")
    return scipy.fft.fftshift(spectrum, axes)


def to_images(kspace: Array, axes: tuple[int, ...] = PLANE) -> Array:
    images = scipy.fft.ifftn(scipy.fft.ifftshift(kspace, axes), axes=axes, norm="ortho")
    return scipy.fft.fftshift(images, axes)
