"""Refusing a request inside the graph."""

import tensorflow as tf

from tfunroll.types import Tensor


def checked(checks: dict[str, Tensor], *inputs: Tensor) -> list[Tensor]:
    """`inputs`, which fail with the message of a check that does not hold everywhere."""
    asserts = [tf.debugging.Assert(tf.reduce_all(holds), [why]) for why, holds in checks.items()]
    with tf.control_dependencies(asserts):
        return [tf.identity(each) for each in inputs]
