"""From functions of a grey or RGB plane, whose channels a graph must know, to any image."""

from collections.abc import Callable
from functools import partial
from typing import Any

import tensorflow as tf

from tfunroll.planes import LARGEST, MAX_CHANNELS
from tfunroll.types import Tensor

SCALAR = tf.TensorSpec(())
MAX_PIXELS = 1 << 24
"""Of a result. Nothing is tiled in the graph, and this bounds a server's memory."""


def grey_or_colour(function: Callable[..., Any]) -> Callable[..., Any]:
    def knowing(channels: int, plane: Tensor, *others: Tensor) -> Any:
        return function(tf.ensure_shape(plane, (None, None, channels)), *others)

    return lambda plane, *others: tf.cond(
        tf.shape(plane)[-1] == 1, *(partial(knowing, count, plane, *others) for count in (1, 3))
    )


def any_channels(restore: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The first three of three or four channels are colour, and any other is grey."""

    def each_group(image: Tensor, *others: Tensor) -> Tensor:
        channels = tf.shape(image)[-1]

        def append(start: Tensor, done: tf.TensorArray) -> tuple[Tensor, tf.TensorArray]:
            stop = tf.where((start == 0) & (channels >= 3), 3, start + 1)
            plane = image[..., start:stop]
            # Grey that was saved as RGB has a single draw of noise.
            distinct = tf.where(tf.reduce_all(plane == plane[..., :1]), 1, stop - start)
            plane = grey_or_colour(restore)(plane[..., :distinct], *others)
            plane = tf.tile(plane, [1, 1, (stop - start) // distinct])
            return stop, done.write(done.size(), tf.transpose(plane, (2, 0, 1)))

        empty = tf.TensorArray(tf.float32, 0, True, infer_shape=False, element_shape=[None] * 3)
        _, groups = tf.while_loop(lambda start, _: start < channels, append, (0, empty))
        return tf.transpose(groups.concat(), (1, 2, 0))

    return tf.function(each_group, autograph=False)


def size_check(sides: Tensor, factor: Tensor = 1) -> dict[str, Tensor]:
    pixels = tf.reduce_prod(tf.cast(sides, tf.float64) * tf.cast(factor, tf.float64))
    return {f"the result would have over {MAX_PIXELS:,} pixels": pixels <= MAX_PIXELS}


def image_checks(
    image: Tensor, factor: Tensor = 1, planes: bool = False, gaps: bool = False
) -> dict[str, Tensor]:
    channels = tf.shape(image)[-1]
    checks = {f"image must have 1 to {MAX_CHANNELS} channels": channels <= MAX_CHANNELS}
    if planes:
        checks = {"image must have 1 or 3 channels": (channels == 1) | (channels == 3)}
    data = tf.abs(image) < LARGEST
    # With gaps, it is enough that a picture has any data. An empty request is refused elsewhere.
    data = tf.reduce_any(data, axis=(1, 2, 3)) | (tf.size(image) == 0) if gaps else data
    finite = {f"image has pixels that are NaN or beyond {LARGEST:g}": data}
    return checks | size_check(tf.shape(image)[1:3], factor) | finite
