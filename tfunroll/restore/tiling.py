"""Running a denoiser quickly on a plane of any size."""

import functools

import tensorflow as tf

from tfunroll.models.tiles import TILE, in_tiles
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.risk.noise import Denoiser
from tfunroll.types import Array


@functools.lru_cache(maxsize=4)
def unit_denoiser(network: UnrolledNetwork, tile: int = TILE) -> Denoiser:
    """The network as a function of planes whose σ is 1. It is traced once per channel count."""

    @functools.cache
    def graph(channels: int) -> tf.types.experimental.ConcreteFunction:
        function = tf.function(network.denoise_unit_noise, autograph=False)
        return function.get_concrete_function(tf.TensorSpec((None, None, channels)))

    def run(piece: Array) -> list[tf.Tensor]:
        return [graph(piece.shape[-1])(tf.constant(piece, tf.float32))]

    return lambda plane: in_tiles(run, plane, network.radius, tile)[0]
