"""A user's operator in the form that networks are trained for: real, and of norm 1."""

import math
from collections.abc import Callable

import numpy as np
from keras import ops

from tfunroll.errors import InputError
from tfunroll.operators.base import LinearMap, Operator
from tfunroll.operators.downsampling import Downsampling
from tfunroll.types import Array, Tensor

POWER_ITERATIONS = 12


class Normalised(Operator):
    """Φ/`norm`, for measurements that are divided likewise. Images come in this `shape`."""

    def __init__(self, operator: Operator, shape: tuple[int, ...]) -> None:
        self.operator = operator
        # Flat, as most operators pass that best, and a little of everything else.
        image = 1 + 0.1 * np.random.default_rng(0).standard_normal(shape)
        for _ in range(POWER_ITERATIONS):
            direction = image / np.linalg.norm(image)
            seen = _in_float64(operator.forward, direction)
            if not 0 < (norm := float(np.linalg.norm(seen))) < math.inf:
                raise InputError("the operator's values are all zero, or not finite")
            image = _in_float64(operator.adjoint, seen / norm)
        # Shrinking has no scale to choose, and the upscaler was trained at the one that it has.
        self.norm, self._start_gain = 1.0, 1.0
        if not isinstance(operator, Downsampling):
            self.norm = norm
            self._start_gain = (
                float(np.vdot(_in_float64(operator.start, seen / norm), direction)) or 1.0
            )

    def forward(self, image: Tensor) -> Tensor:
        return self.operator.forward(image) / self.norm

    def adjoint(self, measurement: Tensor) -> Tensor:
        return self.operator.adjoint(measurement) / self.norm

    def start(self, measurement: Tensor) -> Tensor:
        if type(self.operator).start is Operator.start:
            return super().start(measurement)
        # Its own may grow with Φ, as Φᴴy does, or shrink, as an inverse does.
        return self.operator.start(measurement) / float(self._start_gain)

    def solve(self, measurement: Tensor, prior: Tensor, weight: Tensor) -> Tensor:
        return self.operator.solve(measurement * self.norm, prior, weight * self.norm**2)

    def visible(self, image: Tensor) -> Tensor:
        return self.operator.visible(image)


class InParts(Operator):
    """A map to complex measurements, which get a last axis of their real and imaginary parts.

    With `complex_images`, each channel of an image becomes two. Otherwise images are real.
    """

    def __init__(self, linear_map: LinearMap, complex_images: bool) -> None:
        self.linear_map = linear_map
        self.complex_images = complex_images

    def forward(self, image: Tensor) -> Tensor:
        if self.complex_images:
            image = ops.view_as_complex(ops.reshape(image, (*image.shape[:-1], -1, 2)))
        return _parts(self.linear_map.forward(image))

    def adjoint(self, measurement: Tensor) -> Tensor:
        image = self.linear_map.adjoint(ops.view_as_complex(measurement))
        if self.complex_images:
            return ops.reshape(_parts(image), (*image.shape[:-1], -1))
        return ops.cast(ops.real(image), "float32")


def _parts(values: Tensor) -> Tensor:
    if "complex" not in str(values.dtype):
        raise TypeError(f"expected complex values, not {values.dtype}")
    return ops.cast(ops.stack([ops.real(values), ops.imag(values)], axis=-1), "float32")


def _in_float64(method: Callable[[Tensor], Tensor], values: Array) -> Array:
    return ops.convert_to_numpy(method(ops.convert_to_tensor(values, "float32"))).astype(float)
