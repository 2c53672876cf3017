"""Convolution with a kernel, the operator of deblurring.

These operators convolve as `scipy.ndimage.convolve` does, so the centre of a kernel is its entry
[rows // 2, columns // 2]. A kernel is (rows, columns), or (batch, rows, columns) for one per image.
"""

import itertools

import numpy as np
from keras import ops

from tfunroll.operators.base import Operator
from tfunroll.operators.complex import Spectrum, filtered
from tfunroll.operators.conjugate_gradients import conjugate_gradients
from tfunroll.types import Tensor

_POWERS = itertools.product(range(21), range(5), range(3))
_FAST_LENGTHS = np.array([n for a, b, c in _POWERS if (n := 2**a * 3**b * 5**c) <= 2**20], "int32")


class Blur(Operator):
    """What every kind of border shares."""

    fallibility: Tensor = 1.0

    def __init__(self, kernel: Tensor) -> None:
        kernel = ops.convert_to_tensor(kernel, "float32")
        self.kernel = kernel[None] if len(kernel.shape) == 2 else kernel

    def response(self, images: Tensor) -> Spectrum:
        """The kernel's frequency response on the grid of `images`, around which it may wrap."""
        rows, columns = (
            ops.one_hot(ops.mod(ops.arange(taps, dtype="int32") - taps // 2, length), length)
            for taps, length in zip(ops.shape(self.kernel)[1:], ops.shape(images)[1:3], strict=True)
        )
        centred = ops.matmul(ops.matmul(ops.transpose(rows), self.kernel), columns)
        return Spectrum.of(centred[..., None])


class CircularBlur(Blur):
    """The blur of a picture that wraps around, as published protocols assume."""

    def forward(self, image: Tensor) -> Tensor:
        return filtered(image, self.response(image))

    def adjoint(self, measurement: Tensor) -> Tensor:
        return filtered(measurement, self.response(measurement).conjugate)

    def start(self, measurement: Tensor) -> Tensor:
        return self.adjoint(measurement)

    def correction(self, residual: Tensor, weight: Tensor) -> Tensor:
        response = self.response(residual)
        return filtered(residual, response.conjugate * (1 / (response.power + weight)))


class MaskedBlur(CircularBlur):
    """A circular blur that is measured only where `recorded` is 1, and is zero elsewhere."""

    def __init__(
        self, kernel: Tensor, recorded: Tensor, tolerance: float = Operator.tolerance
    ) -> None:
        super().__init__(kernel)
        self.recorded = recorded
        self.tolerance = tolerance

    def forward(self, image: Tensor) -> Tensor:
        return super().forward(image) * self.recorded

    def adjoint(self, measurement: Tensor) -> Tensor:
        return super().adjoint(measurement * self.recorded)

    def overlaid(self, measurement: Tensor) -> Tensor:
        return measurement * self.recorded

    def correction(self, residual: Tensor, weight: Tensor) -> Tensor:
        """A circular solve, after conjugate gradients have found the unrecorded measurements.

        Those are the ones that pull the estimate nowhere. Iterating on them converges several
        times sooner than iterating on the image, and stopping early errs towards the prior.
        """
        response, unrecorded = self.response(residual), 1 - self.recorded
        covariance = response.power + weight
        precision = 1 / covariance
        residual = residual * self.recorded
        residual -= conjugate_gradients(
            lambda values: filtered(values, precision) * unrecorded,
            filtered(residual, precision) * unrecorded,
            self.tolerance,
            self.max_iterations,
            preconditioner=lambda values: filtered(values, covariance) * unrecorded,
        )
        return filtered(residual, response.conjugate * precision)


class OpenBlur(Blur):
    """The blur of a real picture: Φ maps a scene to the smaller window that was recorded.

    The scene extends as far as the kernel reaches. What lies beyond the window is estimated with
    the rest, so nothing is assumed about it, and nothing rings.
    """

    def __init__(self, kernel: Tensor, tolerance: float = Operator.tolerance) -> None:
        super().__init__(kernel)
        self.tolerance = tolerance
        self.margins = [((taps - 1) // 2, taps // 2) for taps in ops.shape(self.kernel)[1:]]

    def forward(self, image: Tensor) -> Tensor:
        grid = _on_grid(image)
        return self.visible(_off_grid(filtered(grid, self.response(grid)), like=image))

    def adjoint(self, measurement: Tensor) -> Tensor:
        scene = self.overlaid(measurement)
        grid = _on_grid(scene)
        return _off_grid(filtered(grid, self.response(grid).conjugate), like=scene)

    def start(self, measurement: Tensor) -> Tensor:
        """Φᴴy, with the border continued outwards in place of black."""
        scene = measurement
        for axis, (before, after) in enumerate(self.margins, 1):
            length = ops.shape(scene)[axis]
            reach = before + after
            positions = ops.arange(-reach, length + reach, dtype="int32")
            scene = ops.take(scene, ops.clip(positions, 0, length - 1), axis=axis)
        return OpenBlur(ops.flip(ops.flip(self.kernel, 1), 2)).forward(scene)

    def visible(self, image: Tensor) -> Tensor:
        (top, bottom), (left, right) = self.margins
        _, height, width, _ = ops.shape(image)
        return image[:, top : height - bottom, left : width - right]

    def correction(self, residual: Tensor, weight: Tensor) -> Tensor:
        recorded = _on_grid(self.overlaid(ops.ones_like(residual[:1, ..., :1])))
        masked, scene = MaskedBlur(self.kernel, recorded, self.tolerance), self.overlaid(residual)
        return _off_grid(masked.correction(_on_grid(scene), weight), like=scene)

    def overlaid(self, measurement: Tensor) -> Tensor:
        return ops.pad(measurement, [(0, 0), *self.margins, (0, 0)])


def quick_open_blur(kernel: Tensor) -> OpenBlur:
    """For unrolling: each iteration goes on from the last, so a rough solve restores as well."""
    return OpenBlur(kernel, tolerance=0.02)


def negligible_border(kernels: Tensor) -> Tensor:
    """(..., 2): how many rows, and how many columns, each kernel could lose from both ends."""
    spare = []
    for axis in (-1, -2):
        profile = ops.sum(ops.abs(kernels), axis=axis)
        outside = ops.cumsum(profile + ops.flip(profile, -1), axis=-1)
        negligible = outside <= 1e-5 * ops.sum(profile, axis=-1, keepdims=True)
        spare.append(ops.sum(ops.cast(negligible, "int32"), axis=-1))
    return ops.stack(spare, axis=-1)


def trimmed(kernel: Tensor) -> Tensor:
    """A (rows, columns) kernel without its negligible border, and with the same centre."""
    spare = negligible_border(kernel)
    rows, columns = ops.shape(kernel)
    return kernel[spare[0] : rows - spare[0], spare[1] : columns - spare[1]]


def _on_grid(scene: Tensor) -> Tensor:
    """Pad with zeros to sides whose FFT is fast."""
    sides = ops.shape(scene)[1:3]
    extra = [
        ops.min(ops.where(ops.less_equal(side, _FAST_LENGTHS), _FAST_LENGTHS, 2**30)) - side
        for side in sides
    ]
    return ops.pad(scene, [(0, 0), (0, extra[0]), (0, extra[1]), (0, 0)])


def _off_grid(grid: Tensor, like: Tensor) -> Tensor:
    _, height, width, _ = ops.shape(like)
    return grid[:, :height, :width]
