"""Simulated degradations."""

from tfunroll.simulate.noise import add_noise

__all__ = ["add_noise"]
