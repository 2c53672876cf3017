"""Stein's unbiased risk estimate, and whether a picture bears out what it assumes."""

import tensorflow as tf

from tfunroll.noise.profile import Profile
from tfunroll.risk.sensitivity import Sensitivity
from tfunroll.types import Tensor

NOT_WHITE, WRONG_SIGMA, INCOMPLETE = range(1, 4)
"""Objections. 0 is none."""
TOLERATED_FLAWS = 0.02
"""The power, in σ², of stripes and bad pixels that may stay in a result which gets a figure."""


def sure_moments(means: Sensitivity, count: Tensor, probes: int) -> tuple[Tensor, Tensor]:
    """The mean squared error in σ², and its variance by Bellec and Zhang.

    ‖J‖² bounds tr J², and equals it for a symmetric J, as a good denoiser's nearly is.
    """
    probing = 8 * tf.nn.relu(means.passed - means.dof**2) / probes
    variance = 4 * means.rss + 4 * means.passed - 2 + probing
    return means.rss + 2 * means.dof - 1, tf.maximum(variance, 0.2) / count


def objection(
    sigma: Tensor, found: Profile, means: Sensitivity, count: Tensor, near_optimal: bool
) -> Tensor:
    """Why SURE would mislead: it is off by a decibel for each 2% that σ is."""
    agrees = tf.abs(tf.math.log(found.sigma / sigma)) < found.tolerance
    if near_optimal:  # A wrong σ moves SURE far more than it moves σ²·DOF.
        error, variance = sure_moments(means, count, 1)
        slack = 2 * tf.sqrt(variance)
        agrees &= (error + slack > 0.8 * means.dof) & (error - slack < 1.65 * means.dof)
    # Faint noise under texture is hard to judge, so it has the benefit of the doubt.
    coloured = found.verdicts.white < 0.1
    incomplete = tf.maximum(means.clipped, means.blank) > 0.01
    return tf.where(
        coloured, NOT_WHITE, tf.where(incomplete, INCOMPLETE, tf.where(agrees, 0, WRONG_SIGMA))
    )
