"""Keras layers: proximal blocks and consistency steps."""

from tfunroll.layers.admm import AdmmDad
from tfunroll.layers.aliasing import DealiasingProx
from tfunroll.layers.consistency import AnnealedStep, GradientStep, LeastSquaresStep
from tfunroll.layers.gabor_admm import GaborAdmm
from tfunroll.layers.ista import Ista
from tfunroll.layers.residual import ResidualProx
from tfunroll.layers.robust import RobustStep
from tfunroll.layers.shrinkage import ShrinkageProx
from tfunroll.layers.symmetric import SymmetricConv2D, SymmetricDense
from tfunroll.layers.unet import UNetProx

__all__ = [
    "AdmmDad",
    "AnnealedStep",
    "DealiasingProx",
    "GaborAdmm",
    "GradientStep",
    "Ista",
    "LeastSquaresStep",
    "ResidualProx",
    "RobustStep",
    "ShrinkageProx",
    "SymmetricConv2D",
    "SymmetricDense",
    "UNetProx",
]
