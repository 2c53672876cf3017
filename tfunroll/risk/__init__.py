"""The error of a result without ground truth, and the theory of degrees of freedom behind it."""

# ruff: noqa: E402
import sys

from tfunroll import runtime

runtime.start()

from tfunroll.noise.description import CorrelatedNoise, Noise, PoissonNoise, WhiteNoise
from tfunroll.noise.estimation import estimate_noise
from tfunroll.risk.any_denoiser import estimate
from tfunroll.risk.probes import divergence
from tfunroll.risk.report import Risk
from tfunroll.theory import gram, limits, path_sparsity, unit_norm
from tfunroll.theory.gram import activation_masks, analysis_matrix, incoherence, squared_row_norms
from tfunroll.theory.limits import best_linear_dof, exact_jacobian, limiting_jacobian, linear_limit
from tfunroll.theory.path_sparsity import DofSurrogate, dof_surrogate
from tfunroll.theory.unit_norm import unit_norm_jacobian, unit_norm_rss

# The theory's modules are public under this package's name too.
for _module in gram, limits, path_sparsity, unit_norm:
    sys.modules[_module.__name__.replace(".theory.", ".risk.")] = _module

__all__ = [
    "CorrelatedNoise",
    "DofSurrogate",
    "Noise",
    "PoissonNoise",
    "Risk",
    "WhiteNoise",
    "activation_masks",
    "analysis_matrix",
    "best_linear_dof",
    "divergence",
    "dof_surrogate",
    "estimate",
    "estimate_noise",
    "exact_jacobian",
    "incoherence",
    "limiting_jacobian",
    "linear_limit",
    "squared_row_norms",
    "unit_norm_jacobian",
    "unit_norm_rss",
]
