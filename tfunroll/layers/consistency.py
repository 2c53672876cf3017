"""Steps that pull an estimate back towards the measurement."""

import math
from typing import Any

import keras
from keras import ops

from tfunroll.operators import Operator
from tfunroll.types import Shape, Tensor


class ConsistencyStep(keras.layers.Layer):
    """A step with a learned weight α in (0, 1). For Φ = I, every kind gives αy + (1 − α)x."""

    def __init__(self, initial_alpha: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.initial_alpha = initial_alpha

    def build(self, estimate_shape: Shape) -> None:
        logit = math.log(self.initial_alpha / (1 - self.initial_alpha))
        self.logit = self.add_weight(
            name="logit", shape=(), initializer=keras.initializers.Constant(logit)
        )

    @property
    def alpha(self) -> Tensor:
        return ops.sigmoid(self.logit)

    def advance(
        self,
        estimate: Tensor,
        measurement: Tensor,
        operator: Operator,
        contrast: Tensor,
        memory: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """The step's result, and the proximal block's `memory`, which a step may add to."""
        return self(estimate, measurement, operator=operator, contrast=contrast), memory

    def level(self, contrast: Tensor) -> Tensor:
        """The noise level, in σ, at which the proximal block should take this step's result."""
        return 1.0

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"initial_alpha": self.initial_alpha}


@keras.saving.register_keras_serializable(package="tfunroll")
class GradientStep(ConsistencyStep):
    """s = x + αΦᴴ(y − Φx)."""

    def call(
        self, estimate: Tensor, measurement: Tensor, *, operator: Operator, contrast: Tensor = None
    ) -> Tensor:
        return estimate + self.alpha * operator.adjoint(measurement - operator.forward(estimate))


@keras.saving.register_keras_serializable(package="tfunroll")
class LeastSquaresStep(ConsistencyStep):
    """s = (ΦᴴΦ + βI)⁻¹(Φᴴy + βx), with β = (1 − α)/α."""

    def call(
        self, estimate: Tensor, measurement: Tensor, *, operator: Operator, contrast: Tensor = None
    ) -> Tensor:
        return operator.solve(measurement, estimate, weight=ops.exp(-self.logit))


@keras.saving.register_keras_serializable(package="tfunroll")
class AnnealedStep(ConsistencyStep):
    """A least-squares step whose β, and whose `level`, are learned powers of the contrast.

    `contrast` is the image's standard deviation over the noise's. The cleaner the measurement, the
    more it is trusted, and the more noise inverting Φ leaves for the proximal block. `stage` runs
    from 0 at the first iteration to 1 at the last, and sets only where learning starts.
    """

    TYPICAL_CONTRAST = 22.0
    PACE = 4.0
    """These few weights have far to go, so they move faster than the others."""

    def __init__(self, stage: float = 0.0, **kwargs: Any) -> None:
        self.stage = stage
        self.initial_level = 9 * (2.5 / 9) ** stage
        kwargs.pop("initial_alpha", None)
        super().__init__(1 / (1 + 0.25 / self.initial_level**2), **kwargs)

    def build(self, estimate_shape: Shape) -> None:
        super().build(estimate_shape)
        self.power_law = self.add_weight(name="power_law", shape=(4,), initializer="zeros")

    def call(
        self, estimate: Tensor, measurement: Tensor, *, operator: Operator, contrast: Tensor
    ) -> Tensor:
        return operator.solve(measurement, estimate, self.weight(contrast))

    def weight(self, contrast: Tensor) -> Tensor:
        shift, exponent = ops.unstack(self.PACE * self.power_law[:2])
        return ops.exp(shift - self.logit) * self._relative(contrast) ** (exponent - 1.3)

    def level(self, contrast: Tensor) -> Tensor:
        shift, exponent = ops.unstack(self.PACE * self.power_law[2:])
        return self.initial_level * ops.exp(shift) * self._relative(contrast) ** (exponent + 0.65)

    def _relative(self, contrast: Tensor) -> Tensor:
        return ops.maximum(contrast, 1.0) / self.TYPICAL_CONTRAST

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"stage": self.stage}
