"""Keras layers: proximal blocks and consistency steps."""

from tfunroll.layers.aliasing import DealiasingProx
from tfunroll.layers.consistency import AnnealedStep, GradientStep, LeastSquaresStep
from tfunroll.layers.residual import ResidualProx
from tfunroll.layers.shrinkage import ShrinkageProx
from tfunroll.layers.symmetric import SymmetricConv2D, SymmetricDense

__all__ = [
    "AnnealedStep",
    "DealiasingProx",
    "GradientStep",
    "LeastSquaresStep",
    "ResidualProx",
    "ShrinkageProx",
    "SymmetricConv2D",
    "SymmetricDense",
]
