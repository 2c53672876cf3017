"""Complex tensors and spectra. `keras.ops` has no complex type, so each is a pair of real ones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from keras import ops

from tfunroll.types import Tensor


@dataclass(frozen=True)
class Complex:
    real: Tensor
    imaginary: Tensor

    @classmethod
    def from_channels(cls, values: Tensor) -> Self:
        """From a last axis that holds the real and the imaginary part."""
        return cls(*ops.unstack(values, 2, axis=-1))

    @property
    def channels(self) -> Tensor:
        return interleaved([self.real, self.imaginary])

    @property
    def power(self) -> Tensor:
        return ops.square(self.real) + ops.square(self.imaginary)

    @property
    def conjugate(self) -> Self:
        return type(self)(self.real, -self.imaginary)

    @property
    def phase(self) -> Self:
        """z/|z|, and 1 where z is 0."""
        blank = self.power == 0
        unit = type(self)(ops.where(blank, 1.0, self.real), self.imaginary)
        return unit * ops.rsqrt(unit.power)

    def __mul__(self, other: "Complex | Tensor") -> Self:
        if not isinstance(other, Complex):
            return type(self)(self.real * other, self.imaginary * other)
        return type(self)(
            self.real * other.real - self.imaginary * other.imaginary,
            self.real * other.imaginary + self.imaginary * other.real,
        )

    def map(self, function: Callable[[Tensor], Tensor]) -> Self:
        """A real linear function, of both parts."""
        return type(self)(function(self.real), function(self.imaginary))

    def filtered(self, response: Tensor) -> Self:
        """A circular convolution over the last two axes. `response` is real, with DC first."""
        spectrum = Complex(*ops.fft2((self.real, self.imaginary))) * response
        parts = ops.ifft2((spectrum.real, spectrum.imaginary))
        # The transforms forget what is known about the shape, which loops and layers need.
        return type(self)(*(ops.reshape(part, ops.shape(self.real)) for part in parts))


def interleaved(planes: list[Tensor]) -> Tensor:
    """`ops.stack(planes, axis=-1)`, which is three times slower."""
    return ops.moveaxis(ops.stack(planes), 0, -1)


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
