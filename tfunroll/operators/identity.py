"""Φ = I, the operator of denoising."""

from tfunroll.operators.base import Operator
from tfunroll.types import Tensor


class Identity(Operator):
    def forward(self, image: Tensor) -> Tensor:
        return image

    def adjoint(self, measurement: Tensor) -> Tensor:
        return measurement

    def solve(self, measurement: Tensor, prior: Tensor, weight: Tensor) -> Tensor:
        return (measurement + weight * prior) / (1 + weight)
