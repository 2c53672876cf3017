"""Measurement operators Φ."""

from tfunroll.operators.base import Operator
from tfunroll.operators.identity import Identity

__all__ = ["Identity", "Operator"]
