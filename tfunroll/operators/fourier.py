"""Sampling k-space with one coil, the operator of MRI."""

from keras import ops

from tfunroll.operators.base import Operator
from tfunroll.operators.complex import Complex, interleaved
from tfunroll.types import Tensor


class Fourier(Operator):
    """The centred orthonormal 2-D DFT, times a mask of (rows, columns) or (batch, rows, columns).

    Images and k-space are (batch, rows, columns, 2): real and imaginary parts.
    """

    def __init__(self, mask: Tensor) -> None:
        mask = ops.cast(mask, "float32")
        self.mask = mask if len(mask.shape) == 3 else mask[None]

    def forward(self, image: Tensor) -> Tensor:
        return centred_dft(image) * self.mask[..., None]

    def adjoint(self, measurement: Tensor) -> Tensor:
        return centred_dft(measurement * self.mask[..., None], inverse=True)

    def start(self, measurement: Tensor) -> Tensor:
        """The zero-filled image."""
        return self.adjoint(measurement)

    def solve(self, measurement: Tensor, prior: Tensor, weight: Tensor) -> Tensor:
        """Exact, since ΦᴴΦ is a projection."""
        gap = Complex.from_channels(self.adjoint(measurement) - prior)
        return prior + gap.filtered(uncentred(self.mask)).channels / (1 + weight)

    def completed(self, estimate: Tensor, correction: Tensor) -> Tensor:
        """The image whose k-space is that of `estimate` plus `correction`, where it is sampled."""
        return estimate + self.adjoint(correction)


def centred_dft(values: Tensor, inverse: bool = False) -> Tensor:
    """Of (..., rows, columns, 2)."""
    parts = tuple(map(uncentred, ops.unstack(values, 2, axis=-1)))
    parts = ops.ifft2(parts) if inverse else ops.fft2(parts)
    rows, columns = ops.shape(values)[-3:-1]
    root = ops.sqrt(ops.cast(rows * columns, "float32"))
    centred = [ops.roll(part, (rows // 2, columns // 2), (-2, -1)) for part in parts]
    return ops.reshape(interleaved(centred), ops.shape(values)) * (root if inverse else 1 / root)


def uncentred(values: Tensor) -> Tensor:
    """NumPy's `ifftshift` over the last two axes."""
    rows, columns = ops.shape(values)[-2:]
    return ops.roll(values, (-(rows // 2), -(columns // 2)), (-2, -1))
