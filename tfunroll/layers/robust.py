"""A consistency step for photographs, which are never quite a linear blur by the given kernel."""

from typing import Any

import keras
from keras import ops

from tfunroll.layers.consistency import AnnealedStep
from tfunroll.layers.convolution import MatrixConvolution
from tfunroll.layers.precision import hidden_policy
from tfunroll.layers.unet import as_cells, as_pixels
from tfunroll.operators import Operator
from tfunroll.types import Shape, Tensor

HIDDEN = 32
BRIGHTEST = 2.0
"""In ranges of the measurement. Squaring more would feed ringing back into itself."""
TOE = 0.06
"""No light is taken to lie this share of the range below the darkest sample."""


@keras.saving.register_keras_serializable(package="tfunroll")
class RobustStep(AnnealedStep):
    """An annealed step on the residual t·(y − Φx − g·b) + δ, with β raised where Φ fits badly.

    b is what a camera adds by blurring light and then gamma-coding it. A small network reads the
    residual, and says for each pixel how much of b applies, how far to trust the measurement
    (little, where it is blown), and what compression has added. So linear data stays linear.
    """

    def __init__(self, stage: float = 0.0, width: int = 32, **kwargs: Any) -> None:
        super().__init__(stage, autocast=False, **kwargs)
        self.width = width

    def build(self, estimate_shape: Shape) -> None:
        super().build(estimate_shape)
        policy = hidden_policy()
        self.read = MatrixConvolution(HIDDEN, 3, gain=0.6, use_bias=True, dtype=policy)
        self.recall = MatrixConvolution(HIDDEN, 1, gain=0.2, dtype=policy)
        self.overall = MatrixConvolution(HIDDEN + 1, 1, gain=0.05, use_bias=True)
        self.write = MatrixConvolution(36, 3, gain=0.01, use_bias=True, dtype=policy)
        self.tell = MatrixConvolution(self.width, 1, gain=0.1, dtype=policy)
        self.read.build((None, None, None, 48))
        self.recall.build((None, None, None, self.width))
        for layer in (self.overall, self.write, self.tell):
            layer.build((None, None, None, HIDDEN))

    def advance(
        self,
        estimate: Tensor,
        measurement: Tensor,
        operator: Operator,
        contrast: Tensor,
        memory: Tensor,
    ) -> tuple[Tensor, Tensor]:
        doubt = operator.fallibility
        if doubt is None:
            return super().advance(estimate, measurement, operator, contrast, memory)
        residual, bend, seen = map(operator.overlaid, _misfits(estimate, measurement, operator))
        blown = ops.relu(32 * seen - 62)
        signs = _companded(residual), _companded(residual - bend), blown, 2 * seen - 3
        hidden = self.read(as_cells(*signs))
        hidden = ops.relu(hidden if memory is None else hidden + self.recall(memory))
        overall = self.overall(ops.mean(ops.cast(hidden, "float32"), (1, 2), keepdims=True))
        hidden = ops.relu(hidden + ops.cast(overall[..., 1:], hidden.dtype))

        trust, share, error = (as_pixels(x, estimate) for x in ops.split(self.write(hidden), 3, -1))
        # The inverse amplifies these and the next step reads the result, so each is bounded.
        screened = residual - 1.5 * ops.tanh(share) * bend
        screened = ops.sigmoid(3 + 2 * trust) * screened + ops.tanh(error)
        residual += doubt * (screened - residual)
        weight = self.weight(contrast) * ops.exp(doubt * 6 * ops.sigmoid(overall[..., :1] - 3))
        told = self.tell(hidden) * ops.cast(doubt, hidden.dtype)
        stepped = estimate + operator.correction(operator.visible(residual), weight)
        return stepped, told if memory is None else memory + told

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"width": self.width}


def _misfits(estimate: Tensor, measurement: Tensor, operator: Operator) -> tuple[Tensor, ...]:
    """y − Φx, what a gamma of 2 would add to Φx, and each sample's brightness, from 1 to 2."""
    black = ops.min(measurement, (1, 2, 3), keepdims=True)
    # With one σ more, so that a blank tile has a range too.
    span = ops.max(measurement, (1, 2, 3), keepdims=True) - black + 1
    black, span = ops.stop_gradient(black), ops.stop_gradient(span)
    shade = ops.clip((estimate - black) / span, 0, BRIGHTEST)
    predicted = operator.forward(estimate)
    light = ops.maximum(operator.forward(ops.square(shade + TOE)), TOE**2)
    coded = (ops.sqrt(light) - TOE) * span + black
    brightness = 1 + (measurement - black) / span
    return measurement - predicted, ops.relu(coded - predicted), brightness


def _companded(values: Tensor) -> Tensor:
    """Linear within the noise, and a square root beyond it."""
    return values * ops.rsqrt(1 + ops.abs(values))
