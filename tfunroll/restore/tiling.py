"""Running a denoiser quickly on a plane of any size."""

import functools
from collections.abc import Callable

import tensorflow as tf

from tfunroll.models.folder import Network
from tfunroll.models.served import Served
from tfunroll.models.tiles import TILE, in_tiles
from tfunroll.risk.noise import Denoiser
from tfunroll.types import Array, Tensor


@functools.lru_cache(maxsize=4)
def unit_denoiser(network: Network, tile: int = TILE) -> Denoiser:
    """The network as a function of planes whose σ is 1. It is traced once per channel count."""

    @functools.cache
    def graph(local: Callable[[Tensor], Tensor], channels: int) -> Callable[[Tensor], Tensor]:
        function = tf.function(local, autograph=False)
        return function.get_concrete_function(tf.TensorSpec((None, None, channels)))

    def run(piece: Array) -> list[Tensor]:
        if isinstance(network, Served):
            return network.run("client", "image", image=piece, sigma=1)
        return [graph(network.denoise_unit_noise, piece.shape[-1])(tf.constant(piece, tf.float32))]

    return lambda plane: in_tiles(run, plane, network.radius, tile)[0]
