"""Measurement operators Φ."""

# ruff: noqa: E402
from tfunroll import runtime

runtime.start()

from tfunroll.operators.base import Operator
from tfunroll.operators.blur import CircularBlur, OpenBlur
from tfunroll.operators.checks import adjoint_error, check_adjoint
from tfunroll.operators.downsampling import Downsampling
from tfunroll.operators.identity import Identity

__all__ = [
    "CircularBlur",
    "Downsampling",
    "Identity",
    "OpenBlur",
    "Operator",
    "adjoint_error",
    "check_adjoint",
]
