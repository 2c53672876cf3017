"""PNG or JPEG bytes in, and PNG bytes out, inside a graph."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfunroll.deploy.batches import checked
from tfunroll.deploy.planes import size_check
from tfunroll.types import Tensor

BYTES = tf.TensorSpec((None,), tf.string, name="image_bytes")
FILE = tf.TensorSpec((), tf.string)
HEAD = 4096
ORIENTATION_TAGS = np.frombuffer(b"\1\x12\0\3\0\0\0\1\x12\1\3\0\1\0\0\0", np.uint8).reshape(2, 8)
"""How EXIF's entry starts, in either byte order."""


def restore_encoded(
    restore: Callable[[Tensor], Tensor], file: Tensor, factor: Tensor = 1
) -> Tensor:
    """Bit depth and alpha are kept, and the picture comes back upright."""
    factor = tf.cast(factor, tf.int32)
    head = tf.io.decode_raw(file, tf.uint8, fixed_length=HEAD)
    is_png, is_jpeg = tf.strings.substr(file, 0, 4) == b"\x89PNG", tf.io.is_jpeg(file)
    (file,) = checked({"image_bytes is neither PNG nor JPEG": is_png | is_jpeg}, file)
    sides = tf.cond(
        is_png,
        lambda: (
            tf.reshape(tf.cast(head[16:24], tf.int64), (2, 4)) @ (256 ** np.arange(4))[::-1, None]
        ),
        lambda: tf.image.extract_jpeg_shape(file, tf.int64)[:2, None],
    )
    (file,) = checked(size_check(sides, factor), file)
    deep = is_png & (head[24] == 16)
    decoders = [
        # The default transform is quicker, and off by a few grey levels.
        lambda: tf.cast(tf.io.decode_jpeg(file, dct_method="INTEGER_ACCURATE"), tf.float32),
        lambda: tf.cast(tf.io.decode_png(file), tf.float32),
        lambda: tf.cast(tf.io.decode_png(file, dtype=tf.uint16), tf.float32),
    ]
    image = _upright(tf.switch_case(tf.where(deep, 2, tf.where(is_png, 1, 0)), decoders), head)
    channels = tf.shape(image)[-1]
    colours = channels - 1 + channels % 2
    # Grey that was saved as RGB has a single draw of noise.
    distinct = tf.where(tf.reduce_all(image[..., :colours] == image[..., :1]), 1, colours)
    restored = tf.tile(restore(image[..., :distinct]), [1, 1, colours // distinct])
    alpha = tf.repeat(tf.repeat(image[..., colours:], factor, axis=0), factor, axis=1)
    result = tf.round(tf.concat([restored, alpha], axis=-1))
    return tf.cond(
        deep,
        lambda: tf.io.encode_png(tf.saturate_cast(result, tf.uint16)),
        lambda: tf.io.encode_png(tf.saturate_cast(result, tf.uint8)),
    )


def _upright(image: Tensor, head: Tensor) -> Tensor:
    windows = tf.signal.frame(tf.cast(head, tf.int32), 10, 1)
    matches = tf.reduce_all(windows[:, None, :8] == ORIENTATION_TAGS.astype(np.int32), axis=-1)
    values = tf.reduce_sum(windows[tf.reduce_any(matches, axis=-1)][:, 8:], axis=-1)
    orientation = tf.concat([values, [1]], axis=0)[0]
    image = tf.cond(orientation >= 5, lambda: tf.transpose(image, (1, 0, 2)), lambda: image)
    flips = tf.reduce_any(orientation == [[3, 4, 7, 8], [2, 3, 6, 7]], axis=-1)
    return tf.reverse(image, tf.range(2)[flips])
