"""TensorFlow graphs that other graphs call."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfunroll.layers import ShrinkageProx
from tfunroll.layers.levels import Levels
from tfunroll.models.unrolled import Prox, UnrolledNetwork
from tfunroll.types import Tensor


def subgraph(function: Callable[..., Any]) -> tf.types.experimental.PolymorphicFunction:
    """A graph that callers share. Inlined, it would be optimised again for each call to it.

    TensorFlow optimises it anew for each subgraph that it lies within, so they should not nest.
    """
    return tf.function(function, autograph=False, experimental_attributes={"_noinline": True})


def inlined(function: Callable[..., Any]) -> tf.types.experimental.PolymorphicFunction:
    """A graph that is traced once, and becomes part of each caller's."""
    return tf.function(function, autograph=False)


@functools.lru_cache(maxsize=4)
def compiled_proxes(network: UnrolledNetwork, kind: Callable[..., Any] = subgraph) -> list[Prox]:
    """One graph serves every iteration, since it takes the weights as arguments."""
    first = network.proxes[0]
    if not isinstance(first, ShrinkageProx):
        # The paper's block is a few wide convolutions, which a graph would not speed up.
        return list(network.proxes)

    def block(weights: list[Tensor], *inputs: Any) -> tuple[Tensor, Tensor]:
        *images, levels = inputs
        return first.stateless_call(weights, [], *images, levels=levels)[0]

    @functools.cache
    def traced(*specs: Any) -> Callable[..., tuple[Tensor, Tensor]]:
        weights = [tf.TensorSpec(weight.shape) for weight in first.trainable_weights]
        with tf.init_scope():
            return kind(block).get_concrete_function(weights, *specs)

    def run(
        prox: ShrinkageProx,
        image: Tensor,
        memory: Tensor,
        change: Tensor,
        levels: Any = None,
        **_: Any,
    ) -> tuple[Tensor, Tensor]:
        if memory is None:
            memory = tf.zeros((1, 1, 1, prox.width), prox.first.compute_dtype)
        weights = [tf.convert_to_tensor(weight.value) for weight in prox.trainable_weights]
        inputs = image, memory, change, levels
        specs = (
            _any_size(image),
            _any_size(memory),
            _any_size(change),
            levels
            and Levels(
                _any_size(levels.variance),
                *(tf.TensorSpec((None, *x.shape[1:])) for x in levels[1:]),
            ),
        )
        return traced(*specs)(weights, *inputs)

    return [functools.partial(run, prox) for prox in network.proxes]


def _any_size(images: Tensor) -> tf.TensorSpec:
    return tf.TensorSpec((None, None, None, images.shape[-1]), images.dtype)
