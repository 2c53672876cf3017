"""TensorFlow graphs that other graphs call."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfunroll.layers import ShrinkageProx, UNetProx
from tfunroll.layers.levels import Levels
from tfunroll.models.unrolled import Prox, UnrolledNetwork
from tfunroll.types import Tensor


def subgraph(function: Callable[..., Any]) -> tf.types.experimental.PolymorphicFunction:
    """A graph that callers share, and that is optimised only if it runs.

    Inlined, it would be optimised again for each call to it. Unless it is marked as tf.data's, it
    would also be optimised ahead of time with each graph that can reach it.
    """
    attributes = {"_noinline": True, "_tf_data_function": True}
    return tf.function(function, autograph=False, experimental_attributes=attributes)


def inlined(function: Callable[..., Any]) -> tf.types.experimental.PolymorphicFunction:
    """A graph that is traced once, and becomes part of each caller's."""
    return tf.function(function, autograph=False)


def any_size(function: Callable[..., Any], rank: int | None = None) -> Callable[..., Any]:
    """A function of tensors as a `subgraph`, which is traced once whatever their sizes.

    Tensors of this `rank` are images, and it is traced again for each number of their channels.
    """

    @functools.cache
    def graph(*specs: tf.TensorSpec) -> tf.types.experimental.ConcreteFunction:
        with tf.init_scope():
            return subgraph(function).get_concrete_function(*specs)

    def spec(tensor: tf.Tensor) -> tf.TensorSpec:
        channels = tensor.shape[-1:] if tensor.shape.rank == rank else []
        return tf.TensorSpec(
            [None] * (tensor.shape.rank - len(channels)) + [*channels], tensor.dtype
        )

    @functools.wraps(function)
    def run(*arguments: Tensor) -> Any:
        tensors = list(map(tf.convert_to_tensor, arguments))
        return graph(*map(spec, tensors))(*tensors)

    return run


def per_channel_count(function: Callable[..., Any]) -> Callable[..., Any]:
    """`any_size`, for a function that must know the channels of its (H, W, C) planes."""
    return any_size(function, rank=3)


@functools.lru_cache(maxsize=4)
def compiled_proxes(network: UnrolledNetwork, kind: Callable[..., Any] = subgraph) -> list[Prox]:
    """One graph serves every iteration, since it takes the weights as arguments."""
    first = network.proxes[0]
    if not isinstance(first, ShrinkageProx | UNetProx):
        # The paper's block is a few wide convolutions, which a graph would not speed up.
        return list(network.proxes)

    def block(weights: list[Tensor], *inputs: Any) -> tuple[Tensor, Tensor]:
        *images, levels = inputs
        return first.stateless_call(weights, [], *images, **{"levels": levels} if levels else {})[0]

    @functools.cache
    def traced(*specs: Any) -> Callable[..., tuple[Tensor, Tensor]]:
        weights = [tf.TensorSpec(weight.shape) for weight in first.trainable_weights]
        with tf.init_scope():
            return kind(block).get_concrete_function(weights, *specs)

    def run(
        prox: ShrinkageProx | UNetProx,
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
            _relaxed(image),
            _relaxed(memory),
            _relaxed(change),
            levels
            and Levels(
                _relaxed(levels.variance),
                *(tf.TensorSpec((None, *x.shape[1:])) for x in levels[1:]),
            ),
        )
        return traced(*specs)(weights, *inputs)

    return [functools.partial(run, prox) for prox in network.proxes]


def _relaxed(images: Tensor) -> tf.TensorSpec:
    return tf.TensorSpec((None, None, None, images.shape[-1]), images.dtype)
