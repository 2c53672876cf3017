"""The error of a near-optimal denoiser under estimated noise, from the DOF identity.

The best possible denoiser has a squared error of tr JC, which is σ²·DOF for white noise. Unlike
SURE, that moves little when the noise is slightly misjudged. A calibration against ground truth
says how far a real network is from it, and how sure that is.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfunroll.layers.levels import BAND_SHARES
from tfunroll.models.folder import Network
from tfunroll.models.graphs import inlined
from tfunroll.noise.profile import Profile
from tfunroll.noise.removal import Denoiser
from tfunroll.risk.sensitivity import Sensitivity
from tfunroll.types import Array, Tensor

REFERENCE_MODEL = "denoise"
IDENTITY_STEP = 0.15
"""The finite difference, in σ. In a smaller one, bfloat16's rounding would pass for noise."""


@dataclass(frozen=True)
class Calibration:
    """log(true error / tr JC) and its spread: each linear in the features and a hidden layer."""

    hidden: Array
    correction: Array
    log_spread: Array

    def __call__(self, features: Tensor) -> tuple[Tensor, Tensor]:
        both = tf.concat([features, tf.tanh(tf.tensordot(features, self.hidden, 1))], axis=-1)
        return tf.tensordot(both, self.correction, 1), tf.exp(
            tf.tensordot(both, self.log_spread, 1)
        )

    def entries(self) -> dict[str, Any]:
        return {
            name: np.asarray(values, np.float64).round(4).tolist()
            for name, values in vars(self).items()
        }


@dataclass(frozen=True)
class Reference:
    """A denoiser that has been calibrated against ground truth."""

    denoiser: Denoiser
    calibration: Calibration


def calibration_of(network: Network) -> Calibration | None:
    """Format 1's calibrations, which have no hidden layer, were for another estimate of noise."""
    entries = network.card and network.card.calibration
    if not entries or "hidden" not in entries:
        return None
    return Calibration(
        *(np.asarray(entries[x], np.float32) for x in ("hidden", "correction", "log_spread"))
    )


def posterior_variance(means: Sensitivity) -> Tensor:
    """tr JC for each sample, in σ². Chance can make the probe's estimate of it negative."""
    return tf.maximum(means.covariance, 0.3 * means.passed + 1e-4 * means.power)


@inlined
def features_of(means: Sensitivity, noise: Profile, count: Tensor) -> Tensor:
    """What predicts the shortfall, from a plane's mean terms. Each is near 1 in size."""
    variance, said, log = posterior_variance(means), noise.verdicts, tf.math.log
    spectrum = tf.reduce_sum(log(noise.spectrum) * BAND_SHARES, axis=(1, 2))
    bias = tf.math.log1p(tf.nn.relu(tf.exp(said.bias) - 0.003) * means.power / variance)
    features = [
        1.0,
        log(variance / means.power) / 1.5 + 1.5,
        log(means.passed / variance + 0.01) + 0.5,
        log(means.rss / means.power + 0.003) / 1.5,
        # The best denoiser removes exactly the noise that does not remain as error.
        tf.asinh((means.rss + variance - means.power) / (variance + 0.02 * means.power)) / 2,
        log(means.local / variance + 0.01),
        log(means.peaked / tf.square(means.local + 1e-9) + 0.5) / 1.5 - 0.5,
        log(means.imbalance + 0.003) / 1.5 + 2,
        log(means.detail + 0.003) / 1.5 + 1,
        log(tf.maximum(means.dof, 0) + 0.003) / 1.5 + 1.5,
        log(means.power),
        3 * tf.sqrt(means.clipped),
        3 * tf.sqrt(means.blank),
        2 * said.compression,
        2 * said.white,
        bias,
        # The bias of clipping is mostly removed, and that of taking magnitudes is not.
        bias * tf.exp(-100 * means.clipped),
        said.doubt + 2,
        said.misfit / 1.5 + 2,
        tf.reduce_mean(spectrum - log(noise.powers)) / 1.5,
        tf.asinh(log(tf.reduce_max(noise.curve[0]) / tf.reduce_min(noise.curve[0]))) / 2,
        log(noise.span / noise.sigma) / 1.5 - 2,
        tf.nn.relu(11 - log(count)) / 2,
        tf.asinh(30 / tf.sqrt(count * variance / means.power)),
        float(noise.curve.shape[0] == 3),
    ]
    return tf.clip_by_value(tf.stack([tf.cast(each, tf.float32) for each in features]), -5, 5)


def identity_error(
    means: Sensitivity, noise: Profile, count: Tensor, calibration: Calibration, stripes: Tensor
) -> tuple[Tensor, Tensor]:
    """The mean squared error in σ², and the standard deviation of its logarithm.

    `stripes` is the variance that is left of those, which is known to within a factor of 2.
    """
    correction, spread = calibration(features_of(means, noise, count))
    # Simulated scenes can be smoother than real ones, whose error seldom falls below tr JC.
    correction = tf.maximum(correction, 0.3 * correction)
    error, stripes = posterior_variance(means) * tf.exp(correction), stripes / noise.sigma**2
    # Coding errors follow the scene, so probes say nothing of them, nor of the noise that they hid.
    doubts = [spread * error, noise.verdicts.compression * error, 0.7 * stripes]
    return error + stripes, tf.norm(doubts) / (error + stripes)
