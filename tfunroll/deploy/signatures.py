"""What an exported model computes."""

from collections.abc import Callable

import tensorflow as tf

from tfunroll.io.planes import MAX_CHANNELS, channel_groups
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.risk.blocks import cut_blocks, white_sigma
from tfunroll.risk.clipping import clipping_bounds, undo_clipping
from tfunroll.types import Tensor

DENOISE_INPUTS = [
    tf.TensorSpec((None, None, None, None), tf.float32, name="image"),
    tf.TensorSpec((None,), tf.float32, name="sigma"),
]


def denoise_signature(network: UnrolledNetwork) -> Callable[[Tensor, Tensor], dict[str, Tensor]]:
    """`tfunroll.denoise(image, sigma, noise="white")` as a graph. A negative σ is estimated."""

    def denoise_plane(plane: Tensor, sigma: Tensor) -> Tensor:
        sigma = tf.cond(sigma < 0, lambda: white_sigma(cut_blocks(plane)), lambda: sigma)
        denoised = network.unroll(plane[None], sigma[None])[-1][0]
        return tf.where(sigma > 0, undo_clipping(denoised, sigma, *clipping_bounds(plane)), plane)

    # Grey and colour are each traced once, and shared by every channel count.
    graphs = {
        channels: tf.function(
            denoise_plane,
            input_signature=[tf.TensorSpec((None, None, channels)), tf.TensorSpec(())],
            autograph=False,
        )
        for channels in (1, 3)
    }

    def denoise_image(image: Tensor, sigma: Tensor) -> Tensor:
        def branch(channels: int) -> Callable[[], Tensor]:
            return lambda: tf.concat(
                [
                    graphs[group.stop - group.start](image[..., group], sigma)
                    for group in channel_groups(channels)
                ],
                axis=-1,
            )

        branches = [branch(channels) for channels in range(1, MAX_CHANNELS + 1)]
        return tf.switch_case(tf.shape(image)[-1] - 1, branches)

    def serve(image: Tensor, sigma: Tensor) -> dict[str, Tensor]:
        checks = [
            tf.debugging.Assert(tf.reduce_all(holds), [message])
            for message, holds in {
                f"image must have 1 to {MAX_CHANNELS} channels": tf.shape(image)[-1]
                <= MAX_CHANNELS,
                "image is empty": tf.size(image) > 0,
                "image has NaN or infinite pixels": tf.math.is_finite(image),
                "sigma must be finite": tf.math.is_finite(sigma),
                "sigma needs one value per image": tf.size(sigma) == tf.shape(image)[0],
            }.items()
        ]
        with tf.control_dependencies(checks):
            batch = tf.identity(image), tf.identity(sigma)
        denoised = tf.map_fn(
            lambda pair: denoise_image(*pair),
            batch,
            fn_output_signature=tf.TensorSpec((None, None, None)),
            infer_shape=False,
        )
        return {"image": denoised}

    return serve
