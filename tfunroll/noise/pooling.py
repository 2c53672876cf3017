"""Local means over wide windows, worked out on a coarse grid."""

import tensorflow as tf

from tfunroll.layers.filter_bank import mirror
from tfunroll.types import Tensor


def local_mean(plane: Tensor, stride: int, passes: int = 1) -> Tensor:
    """Over about three cells of `stride` pixels, and two more for each further pass."""
    height, width = tf.unstack(tf.shape(plane)[:2])
    # With whole cells, they lie alike in a tile and in the whole picture.
    padded = mirror(plane[None], (0, -height % stride), (0, -width % stride))
    cells = tf.nn.avg_pool2d(padded, stride, stride, "VALID")
    for _ in range(passes):
        cells = tf.nn.avg_pool2d(cells, 3, 1, "SAME")
    return tf.image.resize(cells, stride * tf.shape(cells)[1:3])[0, :height, :width]
