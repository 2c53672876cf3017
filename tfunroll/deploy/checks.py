"""Refusing a request inside the graph."""

import tensorflow as tf

from tfunroll.types import Tensor


def checked(checks: dict[str, Tensor], *inputs: Tensor) -> list[Tensor]:
    """`inputs`, which fail with the message of the first check that does not hold everywhere."""
    holds = tf.stack([tf.reduce_all(each) for each in checks.values()])
    why = tf.gather(list(checks), tf.argmin(tf.cast(holds, tf.int32)))
    with tf.control_dependencies([tf.raw_ops.Assert(condition=tf.reduce_all(holds), data=[why])]):
        return [tf.identity(each) for each in inputs]
