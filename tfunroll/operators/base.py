"""What the unrolled loop needs from a measurement operator."""

from abc import ABC, abstractmethod

from keras import ops

from tfunroll.types import Tensor


class Operator(ABC):
    """A linear map Φ from images, (batch, height, width, channels), to measurements.

    Write `forward` and `adjoint` with `keras.ops`, and override `solve` if it has a closed form.
    An operator holds the tensors that define it, and no weights.
    """

    tolerance = 1e-5
    max_iterations = 50

    @abstractmethod
    def forward(self, image: Tensor) -> Tensor:
        """Φx."""

    @abstractmethod
    def adjoint(self, measurement: Tensor) -> Tensor:
        """Φᴴy."""

    def solve(self, measurement: Tensor, prior: Tensor, weight: Tensor) -> Tensor:
        """(ΦᴴΦ + weight·I)⁻¹(Φᴴ·measurement + weight·prior), by conjugate gradients.

        Each image stops on its own, when its residual falls to `tolerance` times the right side.
        """

        def normal(image: Tensor) -> Tensor:
            return self.adjoint(self.forward(image)) + weight * image

        target = self.adjoint(measurement) + weight * prior
        # Solving at unit scale keeps squared norms and their gradients within float32's range.
        scale = ops.stop_gradient(ops.max(ops.abs(target), axis=(1, 2, 3), keepdims=True))
        scale = ops.where(scale > 0, scale, 1.0)
        target, start = target / scale, prior / scale
        good_enough = self.tolerance**2 * _dot(target, target)

        def iterate(_: Tensor, state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            image, residual, direction = state
            energy = _dot(residual, residual)
            active = energy > good_enough
            curvature = normal(direction)
            length = _ratio(energy, _dot(direction, curvature), active)
            residual = residual - length * curvature
            turn = _ratio(_dot(residual, residual), energy, active)
            return image + length * direction, residual, residual + turn * direction

        residual = target - normal(start)
        image, _, _ = ops.fori_loop(0, self.max_iterations, iterate, (start, residual, residual))
        return image * scale


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return ops.sum(first * second, axis=(1, 2, 3), keepdims=True)


def _ratio(numerator: Tensor, denominator: Tensor, active: Tensor) -> Tensor:
    """Zero where not active, with no 0/0 in the value or in the gradient."""
    return ops.where(active, numerator / ops.where(active, denominator, 1.0), 0.0)
