"""How a denoiser's output follows the noise in its input, measured with random probes."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.ndimage

from tfunroll.risk.noise import Denoiser, Noise
from tfunroll.risk.probes import random_signs
from tfunroll.types import Array

Derivative = Callable[[Array, Array, Array], Array]
"""Maps a plane, its result and a direction b to Jb or Jᵀb, which have the same traces."""

STEP = 0.05
"""The finite difference, in σ: small for the network, and large beside bfloat16's rounding."""
MAP_BLUR = 4
PROBED_SAMPLES = 1 << 15


@dataclass(frozen=True)
class Sensitivity:
    """Unbiased for each sample, but too noisy to use except in sums."""

    diagonal: Array
    """The diagonal of the Jacobian J. It sums to the degrees of freedom."""
    covariance: Array
    """The diagonal of JΣ: the posterior variance, if the denoiser is the best possible."""
    passed: Array
    """The diagonal of JΣJᵀ: the power of the noise that gets through."""
    probed: Array
    """Which samples were probed: a clipped one does not follow its noise."""

    @property
    def local_variance(self) -> Array:
        """`covariance` averaged over the probed samples nearby."""
        coverage = 1 if self.probed.all() else np.maximum(smooth(self.probed), 0.2)
        return np.maximum(smooth(self.covariance) / coverage, 0)


def smooth(values: Array) -> Array:
    return scipy.ndimage.gaussian_filter(
        values.astype(np.float32), (MAP_BLUR, MAP_BLUR, 0), truncate=3
    )


def finite_difference(denoiser: Denoiser, step: float = STEP) -> Derivative:
    return lambda plane, denoised, direction: (denoiser(plane + step * direction) - denoised) / step


def probes_for(plane: Array) -> int:
    """One probe is enough for a picture; a thumbnail gets up to 16."""
    return min(math.ceil(PROBED_SAMPLES / plane.size), 16)


def sense(
    derivative: Derivative, plane: Array, denoised: Array, noise: Noise, level: Array | None = None
) -> Sensitivity:
    """`level` is the image whose brightness sets that of photon noise, if not `denoised`."""
    rng, probes = np.random.default_rng(0x5EED), probes_for(plane)
    probed, level = noise.inside(plane), denoised if level is None else level
    diagonal, covariance, passed = np.zeros((3, *plane.shape), np.float32)
    for _ in range(probes):
        signs = random_signs(plane.shape, rng) * probed
        direction = noise.weigh(signs, level, 0.5)
        response = derivative(plane, denoised, direction)
        diagonal += noise.weigh(signs, level, -0.5) * response / probes
        covariance += direction * response / probes
        passed += np.square(response) / probes
    return Sensitivity(diagonal, covariance, passed, probed)
