"""The error of a result without ground truth, and the theory of degrees of freedom behind it."""

# ruff: noqa: E402
from tfunroll import runtime

runtime.start()

from tfunroll.noise.description import CorrelatedNoise, Noise, PoissonNoise, WhiteNoise
from tfunroll.noise.estimation import estimate_noise
from tfunroll.risk.any_denoiser import estimate
from tfunroll.risk.gram import activation_masks, analysis_matrix, incoherence, squared_row_norms
from tfunroll.risk.limits import best_linear_dof, exact_jacobian, limiting_jacobian, linear_limit
from tfunroll.risk.path_sparsity import DofSurrogate, dof_surrogate
from tfunroll.risk.probes import divergence
from tfunroll.risk.report import Risk
from tfunroll.risk.unit_norm import unit_norm_jacobian, unit_norm_rss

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
