"""Φ as an explicit matrix, the operator of compressed sensing."""

from keras import ops

from tfunroll.operators.base import Operator
from tfunroll.types import Tensor


class Dense(Operator):
    """y = Ax for each row x of a (batch, n) tensor, with A of shape (m, n).

    >>> Dense([[1.0, 2.0, 3.0]]).forward([[1.0, 0.0, 1.0]]).numpy()
    array([[4.]], dtype=float32)
    """

    def __init__(self, matrix: Tensor) -> None:
        self.matrix = ops.convert_to_tensor(matrix)

    def forward(self, signal: Tensor) -> Tensor:
        return ops.matmul(signal, ops.transpose(self.matrix))

    def adjoint(self, measurement: Tensor) -> Tensor:
        return ops.matmul(measurement, self.matrix)

    def start(self, measurement: Tensor) -> Tensor:
        return self.adjoint(measurement)

    def solve(self, measurement: Tensor, prior: Tensor, weight: Tensor) -> Tensor:
        """In closed form. A weight of 0 projects `prior` onto Ax = y."""
        gram = self.forward(self.matrix)
        inverse = inverse_of(gram + weight * ops.eye(gram.shape[0], dtype=gram.dtype))
        return prior + self.adjoint(ops.matmul(measurement - self.forward(prior), inverse))


def inverse_of(positive_definite: Tensor) -> Tensor:
    """By Cholesky factorisation, through which gradients flow."""
    return ops.cholesky_inverse(ops.cholesky(positive_definite))
