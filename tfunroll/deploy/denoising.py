"""What the exported denoiser computes: the steps of `tfunroll.denoise`, without tiles."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import tensorflow as tf

from tfunroll.deploy.batches import PLANE, SIGMA, Signatures, each_request, signature
from tfunroll.deploy.encoded import BYTES
from tfunroll.deploy.images import IMAGE, Outputs, restore_files
from tfunroll.deploy.planes import grey_or_colour, image_checks
from tfunroll.models.graphs import any_size, inlined, per_channel_count
from tfunroll.models.tiles import thinned
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.noise import missing
from tfunroll.noise.clipping import clipping_bounds
from tfunroll.noise.defects import without_spikes
from tfunroll.noise.estimation import UNRELATED, profiler, sample
from tfunroll.noise.profile import Profile, unpacked, white_profile
from tfunroll.noise.removal import removal_graph
from tfunroll.noise.stripes import find_stripes
from tfunroll.restore.rounding import whole_change
from tfunroll.risk.identity import IDENTITY_STEP, Calibration, calibration_of, identity_error
from tfunroll.risk.report import WIDEST_SPREAD, combined
from tfunroll.risk.sensitivity import STEP, Sensitivity, finite_difference, sense
from tfunroll.risk.sure import TOLERATED_FLAWS, objection, sure_moments
from tfunroll.types import Tensor

NOISE = tf.TensorSpec((None, None), name="noise")
RISK_OUTPUTS = {
    **dict.fromkeys(["image", "error_map"], PLANE),
    **dict.fromkeys(["rmse", "rmse_low", "rmse_high", "rss", "dof", "sigma"], tf.TensorSpec(())),
}

Remove = Callable[[Tensor, Profile], Tensor]


class _Part(NamedTuple):
    """Channels that are denoised together."""

    noisy: Tensor
    valid: Tensor
    stripes: Tensor
    flaws: Tensor
    """The variance that is left of stripes once they are removed, and of flaws that are not."""
    given: Tensor
    """σ, which is negative if it is not known."""
    found: Profile
    used: Profile


def denoise_signatures(network: UnrolledNetwork) -> Signatures:
    graphs = {channels: removal_graph(network, channels) for channels in (1, 3)}

    def remove(plane: Tensor, noise: Profile) -> Tensor:
        denoised = graphs[plane.shape[-1]](plane, noise.packed())
        return tf.where(noise.sigma > 0, tf.ensure_shape(denoised, plane.shape), plane)

    @inlined
    def denoise(image: Tensor, sigma: Tensor) -> Tensor:
        valid, denoised = _by_parts(lambda part: [remove(part.noisy, part.used)], 1, image, sigma)
        return tf.where(valid, denoised, image)

    def arrays(image: Tensor, sigma: Tensor) -> Outputs:
        return {"image": each_request(denoise, PLANE, image_checks(image, gaps=True), image, sigma)}

    def rounded(image: Tensor, sigma: Tensor) -> Tensor:
        image = tf.ensure_shape(image, PLANE.shape)
        return image + whole_change(denoise(image, sigma) - image)

    def assess(image: Tensor, sigma: Tensor) -> Outputs:
        checks = image_checks(image, planes=True, gaps=True)
        function = partial(_with_risk, remove, calibration_of(network))
        return each_request(function, RISK_OUTPUTS, checks, image, sigma)

    def client(image: Tensor, noise: Tensor) -> Outputs:
        function = grey_or_colour(lambda x, _, packed: remove(x, unpacked(packed, x.shape[-1])))
        checks = image_checks(image, planes=True)
        return {"image": each_request(function, PLANE, checks, image, noise[:, 0], noise)}

    return {
        "serving_default": signature(arrays, IMAGE, SIGMA),
        "bytes": signature(partial(restore_files, rounded, {}), BYTES, SIGMA),
        "risk": signature(assess, IMAGE, SIGMA),
        "client": signature(client, IMAGE, NOISE),
    }


def _by_parts(
    function: Callable[[_Part], list[Tensor]], results: int, image: Tensor, sigma: Tensor
) -> list[Tensor]:
    """Which samples are data, and the results of `function`, joined along their third axis."""
    valid, values, offsets, leftover = _inspected(image)
    channels, even = tf.shape(image)[-1], values - tf.where(sigma < 0, offsets, 0)

    def run(plane: Tensor, valid: Tensor, offsets: Tensor, stripes: Tensor) -> list[Tensor]:
        others = (tf.ensure_shape(x, plane.shape) for x in (valid, offsets))
        noisy, flaws, found, used = _noise(plane, *others, sigma)
        noisy = tf.ensure_shape(noisy, plane.shape)
        return function(_Part(noisy, valid, stripes, flaws, sigma, found, used))

    def append(start: Tensor, done: list[tf.TensorArray]) -> tuple[Tensor, list[tf.TensorArray]]:
        together = tf.cond(
            (start == 0) & (channels >= 3), lambda: _may_mix(even, valid), lambda: False
        )
        stop = tf.where(together, 3, start + 1)
        part = (x[..., start:stop] for x in (values, valid, offsets))
        outputs = grey_or_colour(run)(*part, tf.reduce_mean(leftover[start:stop]))
        pairs = zip(done, outputs, strict=True)
        return stop, [array.write(array.size(), tf.transpose(x)) for array, x in pairs]

    empty = partial(
        tf.TensorArray, tf.float32, 0, True, infer_shape=False, element_shape=[None] * 3
    )
    arrays = [empty() for _ in range(results)]
    _, arrays = tf.while_loop(lambda start, _: start < channels, append, (0, arrays))
    return [valid, *(tf.transpose(array.concat()) for array in arrays)]


@any_size
def _inspected(image: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    valid = missing.measured(image)
    values = tf.cond(tf.reduce_all(valid), lambda: image, lambda: missing.filled(image, valid))
    rows, columns, leftover = find_stripes(values)
    return valid, values, rows + columns, leftover


@any_size
def _may_mix(values: Tensor, valid: Tensor) -> Tensor:
    colours, valid = (tf.ensure_shape(x[..., :3], (None, None, 3)) for x in (values, valid))
    varying = tf.reduce_all(tf.reduce_any(colours != colours[:1, :1], axis=(0, 1)))
    related = profiler(3)(sample(colours, valid), 0.0, 0.0).verdicts.unrelated < UNRELATED
    return varying & tf.reduce_any(colours != colours[..., :1]) & related


@per_channel_count
def _noise(
    plane: Tensor, valid: Tensor, offsets: Tensor, sigma: Tensor
) -> tuple[Tensor, Tensor, Profile, Profile]:
    """What to denoise, the power of its flaws, its noise as found, and the noise to remove."""
    found = profiler(plane.shape[-1])(sample(plane - offsets, valid), 0.0, 0.0)
    given = white_profile(sigma, plane.shape[-1], *clipping_bounds(thinned(plane)))
    repaired = without_spikes(plane - offsets, found.verdicts.hot, found.verdicts.dead)
    noisy, used = tf.nest.map_structure(
        partial(tf.where, sigma < 0), (repaired, found), (plane, given)
    )
    return noisy, tf.reduce_mean(tf.square(noisy - repaired)), found, used


def _with_risk(
    remove: Remove, calibration: Calibration | None, image: Tensor, sigma: Tensor
) -> Outputs:
    valid, denoised, squares, figures = _by_parts(
        partial(_assess, remove, calibration), 3, image, sigma
    )
    mses, variances, spreads, dofs, sigmas = tf.unstack(figures[0], 5)
    share = 1 / tf.cast(tf.size(mses), "float32")
    mse, best, worst, measurable = combined(share, mses, variances, spreads)
    local = tf.where(valid, squares, math.nan)
    errors = {"rmse": mse, "rmse_low": best, "rmse_high": worst, "error_map": local}
    outputs = {name: tf.sqrt(error) for name, error in errors.items()} | {
        "dof": tf.reduce_sum(dofs)
    }
    return {name: tf.where(measurable, x, math.nan) for name, x in outputs.items()} | {
        "image": tf.where(valid, denoised, image),
        "rss": tf.reduce_sum(tf.square(tf.where(valid, denoised - image, 0))),
        "sigma": tf.sqrt(tf.reduce_mean(sigmas**2)),
    }


def _assess(remove: Remove, calibration: Calibration | None, part: _Part) -> list[Tensor]:
    """By SURE for a given σ, and by the calibrated DOF identity for a negative one."""
    noise, blind, channels = part.used, part.given < 0, part.noisy.shape[-1]
    denoised, weights = remove(part.noisy, noise), tf.cast(part.valid, tf.float32)
    derivative = finite_difference(lambda x: remove(x, noise), tf.where(blind, IDENTITY_STEP, STEP))
    seen, count = sense(derivative, part.noisy, denoised, noise), tf.reduce_sum(weights)
    means = Sensitivity(*(tf.reduce_sum(weights * term) / count for term in seen))

    by_sure = tf.stack([*sure_moments(means, count, probes=1), 0])
    by_identity = tf.constant([math.nan, 0, 0])
    if calibration:
        mse, spread = identity_error(means, noise, count, calibration, part.stripes)
        by_identity = tf.stack([tf.where(spread < WIDEST_SPREAD, mse, math.nan), 0, spread])
    holds = objection(part.given, part.found, means, count, calibration is not None) == 0
    holds &= part.flaws <= TOLERATED_FLAWS * part.found.sigma**2
    mse, variance, spread = tf.unstack(
        tf.where(blind, by_identity, tf.where(holds, by_sure, math.nan))
    )

    local, unit = seen.local, noise.sigma**2
    figures = (
        mse * unit,
        channels * variance * unit**2,
        spread,
        means.dof * count / channels,
        noise.sigma,
    )
    each_channel = tf.repeat(tf.stack(figures)[None, :, None], channels, axis=-1)
    return [denoised, mse * unit * local / tf.reduce_mean(local), each_channel]
