"""The 2-D Fourier transform of real images."""

from typing import Self

from keras import ops

from tfunroll.operators.complex import Complex
from tfunroll.types import Tensor


class Spectrum(Complex):
    """Each part is (batch, channels, width // 2 + 1, height)."""

    @classmethod
    def of(cls, images: Tensor) -> Self:
        along_rows = ops.rfft(ops.transpose(images, (0, 3, 1, 2)))
        return cls(*ops.fft(tuple(ops.transpose(part, (0, 1, 3, 2)) for part in along_rows)))

    def images(self, width: Tensor) -> Tensor:
        """The inverse of `of`."""
        # Swapping the parts on the way in and out turns a transform into its inverse.
        imaginary, real = ops.fft((self.imaginary, self.real))
        rows = tuple(ops.transpose(part, (0, 1, 3, 2)) for part in (real, imaginary))
        height = ops.cast(ops.shape(real)[-1], real.dtype)
        return ops.transpose(ops.irfft(rows, fft_length=width), (0, 2, 3, 1)) / height


def filtered(images: Tensor, response: Spectrum | Tensor) -> Tensor:
    """The circular convolution that has this frequency response."""
    result = (Spectrum.of(images) * response).images(ops.shape(images)[2])
    # The transforms forget what is known about the shape, which loops and layers need.
    return ops.reshape(result, ops.shape(images))
