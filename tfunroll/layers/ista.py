"""ISTA-net: unrolled soft thresholding in a learned basis (Behboodi, Rauhut and Schnoor)."""

from typing import Any

import keras
import numpy as np
from keras import ops
from scipy.fft import dct

from tfunroll.layers.admm import Factors
from tfunroll.operators.dense import Dense
from tfunroll.types import Tensor


@keras.saving.register_keras_serializable(package="tfunroll")
class Ista(keras.layers.Layer):
    """From z = 0, `layers` times z ← S(z + κ(AΨ)ᵀ(y − AΨz)) with κ = 1/‖A‖²; then x = Ψz.

    S is the soft threshold. Ψ starts as the DCT, and `penalty` keeps it nearly orthogonal.
    """

    def __init__(
        self, frame_length: int = 800, layers: int = 10, threshold: float = 1e-2, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.frame_length = frame_length
        self.layers = layers
        self.threshold = threshold

    def build(self, measurements_shape: Any = None) -> None:
        cosines = dct(np.eye(self.frame_length), norm="ortho")
        self.dictionary = self.add_weight(
            name="dictionary",
            shape=cosines.shape,
            initializer=lambda _, dtype: ops.convert_to_tensor(cosines, dtype),
        )

    def factorise(self, matrix: Tensor, step: Tensor = None) -> Factors:
        """`step` is that of an earlier call, as training does not change it."""
        if step is None:
            step = 1 / ops.max(ops.eigh(Dense(matrix).forward(matrix))[0])
        return {"sensing": ops.matmul(matrix, self.dictionary), "step": step}

    def call(self, measurements: Tensor, factors: Factors) -> Tensor:
        """From (count, m) to (count, n)."""
        sensing = Dense(factors["sensing"])
        code, residual = 0.0, measurements
        for _ in range(self.layers):
            code = code + factors["step"] * sensing.adjoint(residual)
            code = code - ops.clip(code, -self.threshold, self.threshold)
            residual = measurements - sensing.forward(code)
        return Dense(self.dictionary).forward(code)

    def penalty(self) -> Tensor:
        """‖I − ΨᵀΨ‖_F."""
        gram = ops.matmul(ops.transpose(self.dictionary), self.dictionary)
        excess = gram - ops.eye(self.frame_length, dtype=gram.dtype)
        # The norm has no gradient at an orthogonal Ψ.
        return ops.sqrt(ops.sum(ops.square(excess)) + 1e-12)

    def get_config(self) -> dict[str, Any]:
        names = ("frame_length", "layers", "threshold")
        return super().get_config() | {name: getattr(self, name) for name in names}
