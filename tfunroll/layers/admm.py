"""U-ADMM-DAD: unrolled ADMM with a learned analysis operator.

V. Kouni, "Deep unfolding for analysis Compressed Sensing: does redundancy affect the
generalization ability?"
"""

from typing import Any

import keras
from keras import ops

from tfunroll.operators.dense import inverse_of
from tfunroll.types import Tensor

Factors = dict[str, Tensor]
"""What a decoding layer works out from its weights and A alone, and can reuse for any y."""


@keras.saving.register_keras_serializable(package="tfunroll")
class AdmmDad(keras.layers.Layer):
    """`layers` iterations of ADMM for ½‖Ax − y‖² + λ‖Φx‖₁, which share one learned Φ.

    With R = AᵀA + ρΦᵀΦ and τ = λ/ρ, it starts from x = R⁻¹Aᵀy and u = 0, and repeats

        a = Φx + u,  u = clip(a, −τ, τ),  x = R⁻¹(Aᵀy + ρΦᵀ(a − 2u)).

    That equals the paper's layers, without their N×2N matrices. Φ has `redundancy` times as many
    rows as a frame has samples, and starts as N(0, 2/n).
    """

    def __init__(
        self,
        frame_length: int = 800,
        redundancy: int = 10,
        layers: int = 10,
        threshold: float = 1e-4,
        rho: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.frame_length = frame_length
        self.redundancy = redundancy
        self.layers = layers
        self.threshold = threshold
        self.rho = rho

    def build(self, measurements_shape: Any = None) -> None:
        self.analysis = self.add_weight(
            name="analysis",
            shape=(self.redundancy * self.frame_length, self.frame_length),
            initializer=keras.initializers.RandomNormal(stddev=(2 / self.frame_length) ** 0.5),
        )

    def factorise(self, matrix: Tensor) -> Factors:
        def gram(rows: Tensor) -> Tensor:
            return ops.matmul(ops.transpose(rows), rows)

        inverse = inverse_of(gram(matrix) + self.rho * gram(self.analysis))
        return {"start": ops.matmul(matrix, inverse), "inverse": self.rho * inverse}

    def call(self, measurements: Tensor, factors: Factors) -> Tensor:
        """From (count, m) to (count, n)."""
        analysis, transposed = ops.cast(self.analysis, self.dtype), ops.transpose(self.analysis)
        start = ops.matmul(measurements, factors["start"])

        def layer(_: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            estimate, dual = state
            coefficients = ops.matmul(estimate, transposed) + dual
            dual = ops.clip(coefficients, -self.threshold, self.threshold)
            pull = ops.matmul(coefficients - 2 * dual, analysis)
            return start + ops.matmul(pull, factors["inverse"]), dual

        no_dual = ops.zeros((ops.shape(start)[0], analysis.shape[0]), start.dtype)
        # A loop sums Φ's gradient as it goes. Written out, all its 2L terms would be held at once.
        return ops.fori_loop(0, self.layers, layer, (start, no_dual))[0]

    def get_config(self) -> dict[str, Any]:
        names = ("frame_length", "redundancy", "layers", "threshold", "rho")
        return super().get_config() | {name: getattr(self, name) for name in names}
