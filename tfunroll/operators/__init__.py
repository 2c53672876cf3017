"""Measurement operators Φ."""

# ruff: noqa: E402
from tfunroll import runtime

runtime.start()

from tfunroll.operators.base import Operator
from tfunroll.operators.blur import CircularBlur, OpenBlur
from tfunroll.operators.checks import adjoint_error, check_adjoint
from tfunroll.operators.dense import Dense
from tfunroll.operators.downsampling import Downsampling
from tfunroll.operators.fourier import Fourier
from tfunroll.operators.identity import Identity
from tfunroll.operators.masking import Masking
from tfunroll.operators.sense import Sense
from tfunroll.operators.toeplitz import Toeplitz

__all__ = [
    "CircularBlur",
    "Dense",
    "Downsampling",
    "Fourier",
    "Identity",
    "Masking",
    "OpenBlur",
    "Operator",
    "Sense",
    "Toeplitz",
    "adjoint_error",
    "check_adjoint",
]
