"""What the unrolled loop needs from a measurement operator."""

from abc import ABC, abstractmethod
from typing import Protocol

from keras import ops

from tfunroll.operators.conjugate_gradients import conjugate_gradients
from tfunroll.types import Tensor


class LinearMap(Protocol):
    """The least that a user's operator has to be."""

    def forward(self, image: Tensor) -> Tensor: ...

    def adjoint(self, measurement: Tensor) -> Tensor: ...


class Operator(ABC):
    """A linear map Φ from images, (batch, height, width, channels), to real measurements.

    Write `forward` and `adjoint` with `keras.ops`, and override `solve` if it has a closed form.
    An operator holds the tensors that define it, and no weights.
    """

    tolerance = 1e-5
    max_iterations = 50
    fallibility: Tensor = None
    """1 if the measurement is a picture of the image that Φ describes only roughly."""

    @abstractmethod
    def forward(self, image: Tensor) -> Tensor:
        """Φx."""

    @abstractmethod
    def adjoint(self, measurement: Tensor) -> Tensor:
        """Φᴴy."""

    def start(self, measurement: Tensor) -> Tensor:
        """The first estimate: Φᴴy, with the best-fitting grey wherever Φ is blind."""
        back = self.adjoint(measurement)
        seen = self.adjoint(self.forward(ops.ones_like(back)))
        total, coverage = (ops.mean(each, axis=(1, 2, 3), keepdims=True) for each in (back, seen))
        return back + (1 - seen) * total / ops.maximum(coverage, 1e-4)

    def visible(self, image: Tensor) -> Tensor:
        """The part of an estimate that is worth showing."""
        return image

    def overlaid(self, measurement: Tensor) -> Tensor:
        """A measurement that is a picture, on the image's grid and zero where it is missing."""
        return measurement

    def solve(self, measurement: Tensor, prior: Tensor, weight: Tensor) -> Tensor:
        """(ΦᴴΦ + weight·I)⁻¹(Φᴴ·measurement + weight·prior)."""
        return prior + self.correction(measurement - self.forward(prior), weight)

    def correction(self, residual: Tensor, weight: Tensor) -> Tensor:
        """(ΦᴴΦ + weight·I)⁻¹Φᴴ·residual, by conjugate gradients."""
        return conjugate_gradients(
            lambda image: self.adjoint(self.forward(image)) + weight * image,
            self.adjoint(residual),
            self.tolerance,
            self.max_iterations,
        )


def as_operator(linear_map: LinearMap) -> Operator:
    return linear_map if isinstance(linear_map, Operator) else _Wrapped(linear_map)


class _Wrapped(Operator):
    def __init__(self, linear_map: LinearMap) -> None:
        self.linear_map = linear_map

    def forward(self, image: Tensor) -> Tensor:
        return self.linear_map.forward(image)

    def adjoint(self, measurement: Tensor) -> Tensor:
        return self.linear_map.adjoint(measurement)
