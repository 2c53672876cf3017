"""Sampling k-space with several coils."""

from keras import ops

from tfunroll.operators.complex import Complex
from tfunroll.operators.conjugate_gradients import conjugate_gradients
from tfunroll.operators.fourier import Fourier, centred_dft, uncentred
from tfunroll.types import Tensor

NETWORK_ITERATIONS = 3
"""The network's iterations each go on from the last, so theirs need not converge."""


class Sense(Fourier):
    """`Fourier` of the image as each coil sees it (Pruessmann et al. 1999).

    Sensitivities and k-space are (batch, coils, rows, columns, 2).
    """

    def __init__(self, mask: Tensor, sensitivities: Tensor, max_iterations: int = 50) -> None:
        super().__init__(mask)
        self.mask = self.mask[:, None]
        self.maps = Complex.from_channels(ops.cast(sensitivities, "float32"))
        self.max_iterations = max_iterations

    def forward(self, image: Tensor) -> Tensor:
        return super().forward(self._spread(image).channels)

    def adjoint(self, measurement: Tensor) -> Tensor:
        return self._combine(Complex.from_channels(super().adjoint(measurement)))

    def solve(self, measurement: Tensor, prior: Tensor, weight: Tensor) -> Tensor:
        response = uncentred(self.mask)

        def normal(image: Tensor) -> Tensor:
            product = self._combine(self._spread(image).filtered(response))
            return ops.reshape(product, ops.shape(image))

        return prior + conjugate_gradients(
            lambda image: normal(image) + weight * image,
            self.adjoint(measurement) - normal(prior),
            self.tolerance,
            self.max_iterations,
        )

    def completed(self, estimate: Tensor, correction: Tensor) -> Tensor:
        """The corrected coil images' root sum of squares, with the phase of their combination.

        Signal that the sensitivities fail to describe is kept that way.
        """
        coils = self._spread(estimate).channels + centred_dft(correction, inverse=True)
        images, coverage = Complex.from_channels(coils), ops.sum(self.maps.power, axis=1)
        power = ops.divide_no_nan(ops.sum(images.power, axis=1), coverage)
        return (Complex.from_channels(self._combine(images)).phase * ops.sqrt(power)).channels

    def _spread(self, image: Tensor) -> Complex:
        return self.maps * Complex.from_channels(image[:, None])

    def _combine(self, coils: Complex) -> Tensor:
        matched = coils * self.maps.conjugate
        return Complex(ops.sum(matched.real, axis=1), ops.sum(matched.imaginary, axis=1)).channels
