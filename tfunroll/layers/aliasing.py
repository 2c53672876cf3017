"""The proximal block of the fast preset for MRI."""

from typing import Any

import keras
from keras import ops

from tfunroll.layers.convolution import MatrixConvolution
from tfunroll.layers.precision import hidden_policy
from tfunroll.layers.unet import GRID, TwoLevels
from tfunroll.operators.complex import Complex, interleaved
from tfunroll.types import Shape, Tensor

PHASE_BLURS = {4.0: 1.0, 24.0: 0.2}
"""Gaussians in pixels, and their weights. The wide one carries the phase over dark regions."""


@keras.saving.register_keras_serializable(package="tfunroll")
class DealiasingProx(TwoLevels):
    """A recurrent two-level residual network on a complex image, less its smooth phase.

    Most of an MR image's phase is smooth. Without it the image is nearly real, whatever the scanner
    did, so little of the network is spent on phase and turning the input turns the output alike.
    Undersampling is undone by many small steps, so the block is far cheaper than a denoiser's.
    """

    def build(self, image_shape: Shape) -> None:
        self.lift = MatrixConvolution(self.width, 3, dtype=hidden_policy())
        self.build_levels(use_bias=False)
        self.project = MatrixConvolution(8, 3, gain=0.01, dtype=hidden_policy())
        self.lift.build((None, None, None, 16))
        self.project.build((None, None, None, self.width))

    def call(
        self, image: Tensor, memory: Any = None, change: Tensor = None, iteration: int = 0
    ) -> tuple[Tensor, Any]:
        """The new estimate, and the features and phase to pass as `memory` to the next iteration.

        `change` is what the consistency step added to the last estimate to give `image`.
        """
        features, phase = (None, _smooth_phase(image)) if memory is None else memory
        turn = Complex.from_channels(phase)
        planes = [Complex.from_channels(each) * turn.conjugate for each in (image, 4 * change)]
        inputs = interleaved([part for z in planes for part in (z.real, z.imaginary)])
        _, height, width, _ = ops.shape(image)
        inputs = ops.pad(inputs, [(0, 0), (0, -height % GRID), (0, -width % GRID), (0, 0)])

        shallow = self.features(self.lift(ops.space_to_depth(inputs, 2)), features)
        update = ops.depth_to_space(ops.cast(self.project(shallow), image.dtype), 2)
        update = Complex.from_channels(update[:, :height, :width]) * turn
        return image + 0.1 * update.channels, (shallow, phase)


def _smooth_phase(image: Tensor) -> Tensor:
    def squared_frequencies(length: Tensor) -> Tensor:
        index = ops.arange(length, dtype="int32")
        cycles = ops.cast(ops.minimum(index, length - index), "float32")
        return ops.square(6.2832 * cycles / ops.cast(length, "float32"))

    rows, columns = map(squared_frequencies, ops.shape(image)[1:3])
    radius = rows[:, None] + columns
    response = sum(weight * ops.exp(-radius * blur**2 / 2) for blur, weight in PHASE_BLURS.items())
    return Complex.from_channels(ops.stop_gradient(image)).filtered(response).phase.channels
