"""What an exported model computes. A negative σ is estimated."""

from collections.abc import Callable
from functools import partial

import tensorflow as tf

from tfunroll.deploy.batches import SIGMA, Signatures, each_request
from tfunroll.deploy.mri import mri_signatures
from tfunroll.deploy.speech import speech_signatures
from tfunroll.io.enlarging import FACTORS, METHODS
from tfunroll.io.kernels import MAX_SIDE
from tfunroll.io.planes import MAX_CHANNELS, channel_groups
from tfunroll.models.unrolled import UnrolledNetwork, contrast_of
from tfunroll.operators import Downsampling
from tfunroll.operators.blur import quick_open_blur, trimmed
from tfunroll.restore.compiled import CompiledOperator, invert, subgraph
from tfunroll.risk.blocks import cut_blocks, white_sigma
from tfunroll.risk.clipping import clipping_bounds, undo_clipping
from tfunroll.risk.measurement_noise import sigma_after_blur, sigma_after_shrinking
from tfunroll.types import Tensor

IMAGE = tf.TensorSpec((None, None, None, None), name="image")
KERNEL = tf.TensorSpec((None, None, None), name="kernel")


def denoise_signatures(network: UnrolledNetwork) -> Signatures:
    """`tfunroll.denoise(image, sigma, noise="white")`."""

    def denoise(plane: Tensor, sigma: Tensor) -> Tensor:
        sigma = tf.cond(sigma < 0, lambda: white_sigma(cut_blocks(plane)), lambda: sigma)
        denoised = network.unroll(plane[None], sigma[None])[-1][0]
        return tf.where(sigma > 0, undo_clipping(denoised, sigma, *clipping_bounds(plane)), plane)

    restore = _any_channels(denoise)

    def serve(image: Tensor, sigma: Tensor) -> dict[str, Tensor]:
        return _each_image(restore, {}, image, sigma)

    return {"serving_default": tf.function(serve, [IMAGE, SIGMA], autograph=False)}


def deblur_signatures(network: UnrolledNetwork) -> Signatures:
    """`tfunroll.deblur(image, kernel, sigma)`."""

    def deblur(plane: Tensor, sigma: Tensor, kernel: Tensor) -> Tensor:
        def estimate() -> Tensor:
            return sigma_after_blur(plane, kernel, white_sigma(cut_blocks(plane)))

        kernel = trimmed(kernel / tf.reduce_sum(kernel))
        sigma = tf.cond(sigma < 0, estimate, lambda: sigma)
        operator = CompiledOperator(quick_open_blur, kernel)
        return invert(network, operator, sigma, contrast_of(plane[None]), plane)[0]

    restore = _any_channels(deblur, tf.TensorSpec((None, None)))

    def serve(image: Tensor, sigma: Tensor, kernel: Tensor) -> dict[str, Tensor]:
        total, mass = (tf.reduce_sum(values, (1, 2)) for values in (kernel, tf.abs(kernel)))
        checks = {
            "kernel needs one matrix per image": tf.shape(kernel)[0] == tf.shape(image)[0],
            f"kernel is larger than {MAX_SIDE}x{MAX_SIDE}": tf.shape(kernel)[1:] <= MAX_SIDE,
            "kernel must be finite, with a positive sum": total > 1e-3 * mass,
        }
        return _each_image(restore, checks, image, sigma, kernel)

    return {"serving_default": tf.function(serve, [IMAGE, SIGMA, KERNEL], autograph=False)}


def upscale_signatures(network: UnrolledNetwork) -> Signatures:
    """`tfunroll.upscale(image, factor, sigma=sigma)`, as x2 (the default), x2_box, x3 and so on."""

    def upscale(plane: Tensor, sigma: Tensor, factor: Tensor, box: Tensor) -> Tensor:
        sigma = tf.cond(sigma < 0, lambda: sigma_after_shrinking(cut_blocks(plane)), lambda: sigma)
        operator = CompiledOperator(Downsampling, factor, box)
        return invert(network, operator, sigma, contrast_of(plane[None]), plane)[0]

    restore = _any_channels(upscale, tf.TensorSpec((), tf.int32), tf.TensorSpec((), tf.bool))

    @tf.function(autograph=False)
    def shared(factor: Tensor, box: Tensor, image: Tensor, sigma: Tensor) -> dict[str, Tensor]:
        return _each_image(lambda *pair: restore(*pair, factor, box), {}, image, sigma)

    def signature(factor: int, box: bool) -> tf.types.experimental.PolymorphicFunction:
        def serve(image: Tensor, sigma: Tensor) -> dict[str, Tensor]:
            return shared(tf.constant(factor), tf.constant(box), image, sigma)

        return tf.function(serve, [IMAGE, SIGMA], autograph=False)

    named = {
        f"x{factor}_{method}".removesuffix("_bicubic"): signature(factor, method == "box")
        for factor in FACTORS
        for method in METHODS
    }
    return named | {"serving_default": named["x2"]}


SIGNATURES: dict[str, Callable[..., Signatures]] = {
    "denoise": denoise_signatures,
    "deblur": deblur_signatures,
    "upscale": upscale_signatures,
    "mri": mri_signatures,
    "speech": speech_signatures,
}


def _any_channels(restore: Callable[..., Tensor], *specs: tf.TensorSpec) -> Callable[..., Tensor]:
    """From a function of a grey or RGB plane, σ and `specs`, to one of an image."""
    # Grey and colour are each traced once, and shared by every channel count.
    graphs = {
        channels: subgraph(restore).get_concrete_function(
            tf.TensorSpec((None, None, channels)), tf.TensorSpec(()), *specs
        )
        for channels in (1, 3)
    }

    def with_channels(channels: int, image: Tensor, *others: Tensor) -> Tensor:
        groups = channel_groups(channels)
        planes = [graphs[group.stop - group.start](image[..., group], *others) for group in groups]
        return tf.concat(planes, axis=-1)

    return lambda image, *others: tf.switch_case(
        tf.shape(image)[-1] - 1,
        [partial(with_channels, 1 + index, image, *others) for index in range(MAX_CHANNELS)],
    )


def _each_image(
    restore: Callable[..., Tensor], checks: dict[str, Tensor], image: Tensor, *others: Tensor
) -> dict[str, Tensor]:
    checks = checks | {
        f"image must have 1 to {MAX_CHANNELS} channels": tf.shape(image)[-1] <= MAX_CHANNELS,
        "image is empty": tf.size(image) > 0,
        "image has NaN or infinite pixels": tf.math.is_finite(image),
    }
    return each_request(restore, checks, image, *others)
