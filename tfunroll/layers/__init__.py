"""Keras layers: proximal blocks and consistency steps."""

from tfunroll.layers.admm import AdmmDad
from tfunroll.layers.aliasing import DealiasingProx
from tfunroll.layers.consistency import AnnealedStep, GradientStep, LeastSquaresStep
from tfunroll.layers.gabor_admm import GaborAdmm
from tfunroll.layers.ista import Ista
from tfunroll.layers.residual import ResidualProx
from tfunroll.layers.shrinkage import ShrinkageProx
from tfunroll.layers.symmetric import SymmetricConv2D, SymmetricDense

__all__ = [
    "AdmmDad",
    "AnnealedStep",
    "DealiasingProx",
    "GaborAdmm",
    "GradientStep",
    "Ista",
    "LeastSquaresStep",
    "ResidualProx",
    "ShrinkageProx",
    "SymmetricConv2D",
    "SymmetricDense",
]
