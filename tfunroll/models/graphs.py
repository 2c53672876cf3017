"""TensorFlow graphs that other graphs call."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def subgraph(function: Callable[..., Any]) -> tf.types.experimental.PolymorphicFunction:
    """A graph that callers share. Inlined, it would be optimised again for each call to it."""
    return tf.function(function, autograph=False, experimental_attributes={"_noinline": True})
