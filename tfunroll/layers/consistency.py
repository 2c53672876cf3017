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

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"initial_alpha": self.initial_alpha}


@keras.saving.register_keras_serializable(package="tfunroll")
class GradientStep(ConsistencyStep):
    """s = x + αΦᴴ(y − Φx)."""

    def call(self, estimate: Tensor, measurement: Tensor, *, operator: Operator) -> Tensor:
        return estimate + self.alpha * operator.adjoint(measurement - operator.forward(estimate))


@keras.saving.register_keras_serializable(package="tfunroll")
class LeastSquaresStep(ConsistencyStep):
    """s = (ΦᴴΦ + βI)⁻¹(Φᴴy + βx), with β = (1 − α)/α."""

    def call(self, estimate: Tensor, measurement: Tensor, *, operator: Operator) -> Tensor:
        return operator.solve(measurement, estimate, weight=ops.exp(-self.logit))
