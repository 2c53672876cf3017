"""Simulated noise and blur kernels."""
