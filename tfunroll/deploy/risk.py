"""The denoiser's error inside a graph: `Result.risk` for white, unclipped noise, and else NaN."""

import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfunroll.risk import whiteness
from tfunroll.risk.blocks import cut_blocks, flattest, white_sigma
from tfunroll.risk.identity import DRIFTS, Calibration, features_of
from tfunroll.risk.plane import sure_moments
from tfunroll.risk.report import Z_95
from tfunroll.risk.sensitivity import MAP_BLUR, STEP
from tfunroll.types import Tensor

OUTPUTS = {
    **dict.fromkeys(["image", "error_map"], tf.TensorSpec((None, None, None))),
    **dict.fromkeys(["rmse", "rmse_low", "rmse_high", "rss", "dof", "sigma"], tf.TensorSpec(())),
}


def with_risk(
    denoise: Callable[[Tensor, Tensor], Tensor],
    calibration: Calibration | None,
    plane: Tensor,
    given: Tensor,
) -> dict[str, Tensor]:
    """By SURE for a `given` σ, and by the calibrated DOF identity for a negative one."""
    blocks = cut_blocks(plane)
    found, spectrum = white_sigma(blocks), whiteness.flat_spectrum(blocks)
    flat, usable = blocks.coefficients[flattest(blocks)], tf.cast(blocks.usable, tf.float32)
    sigma = tf.where(given < 0, found, given)
    valid = (
        (tf.reduce_sum(usable) >= whiteness.FEW_BLOCKS)
        & (tf.reduce_mean(usable) > 0.99)
        & (spectrum.tilt < whiteness.SUSPICIOUS_TILT)
        & ~(spectrum.striped | whiteness.is_uneven(blocks, found**2))
        & ~whiteness.channel_covariance(flat)[1]
        & whiteness.bears_out(sigma, found, whiteness.sigma_tolerance(flat), spectrum.tilt)
    )

    image, count = denoise(plane, sigma), tf.cast(tf.size(plane), tf.float32)
    signs = tf.sign(tf.random.stateless_uniform(tf.shape(plane), (0, 0), -1, 1))
    response = (denoise(plane + STEP * sigma * signs, sigma) - image) / (STEP * sigma)
    rss, dof = tf.reduce_sum(tf.square(image - plane)), tf.reduce_sum(signs * response)
    relative_rss, squared_norm = rss / sigma**2, tf.reduce_sum(tf.square(response))

    # Errors are in units of σ² from here on.
    mse, variance = sure_moments(relative_rss, dof, squared_norm, count, probes=1)
    spread, drift = 0.0, tf.sqrt(relative_rss / (count - dof))
    if calibration:
        features = features_of(dof / count, drift, spectrum.tilt, tf.reduce_mean(usable))
        mse = tf.where(given < 0, dof / count * calibration.factor(features), mse)
        variance = tf.where(given < 0, 6 * squared_norm / count**2, variance)
        spread = tf.where(given < 0, calibration.spread(features), 0)
    plausible = (DRIFTS[0] < drift) & (drift < DRIFTS[1]) & (calibration is not None)
    margin, widening = Z_95 * tf.sqrt(variance), tf.exp(Z_95 * spread)
    valid &= (plausible | (given > 0)) & (mse > margin / 2)

    local = tf.nn.relu(_smooth(signs * response))
    errors = {
        "rmse": mse,
        "rmse_low": tf.nn.relu(mse - margin) / widening,
        "rmse_high": (mse + margin) * widening,
        "error_map": mse * local / tf.reduce_mean(local),
    }
    figures = {name: sigma * tf.sqrt(error) for name, error in errors.items()} | {"dof": dof}
    figures = {name: tf.where(valid, figure, math.nan) for name, figure in figures.items()}
    return figures | {"image": image, "rss": rss, "sigma": sigma}


def _smooth(plane: Tensor) -> Tensor:
    offsets = np.arange(-3 * MAP_BLUR, 3 * MAP_BLUR + 1, dtype=np.float32)
    taps = np.exp(-0.5 * (offsets / MAP_BLUR) ** 2)
    # The last plane is all ones, and measures how much of the window lies inside the picture.
    planes = tf.concat([plane, tf.ones_like(plane[..., :1])], axis=-1)[None]
    for shape in [(-1, 1, 1, 1), (1, -1, 1, 1)]:
        kernel = np.repeat(taps.reshape(shape), planes.shape[-1], axis=2)
        planes = tf.nn.depthwise_conv2d(planes, kernel, [1] * 4, "SAME")
    return planes[0, ..., :-1] / planes[0, ..., -1:]
