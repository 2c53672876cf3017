"""Running a network on a plane of any size, in bounded memory and without seams."""

import functools
import math

import numpy as np
import tensorflow as tf

from tfunroll.layers.shrinkage import GRID
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.risk.noise import Denoiser
from tfunroll.types import Array

TILE = 768


@functools.lru_cache(maxsize=4)
def unit_denoiser(network: UnrolledNetwork, tile: int = TILE) -> Denoiser:
    """The network as a function of planes whose σ is 1. It is traced once per channel count."""

    @functools.cache
    def graph(channels: int) -> tf.types.experimental.ConcreteFunction:
        function = tf.function(lambda y: network.unroll(y[None], [1.0])[-1][0], autograph=False)
        return function.get_concrete_function(tf.TensorSpec((None, None, channels)))

    def denoise(plane: Array) -> Array:
        run = graph(plane.shape[-1])
        denoised = np.empty(plane.shape, np.float32)
        for rows, read_rows, kept_rows in _spans(plane.shape[0], tile, network.radius):
            for columns, read_columns, kept_columns in _spans(plane.shape[1], tile, network.radius):
                piece = run(tf.constant(plane[read_rows, read_columns], tf.float32))
                denoised[rows, columns] = piece.numpy()[kept_rows, kept_columns]
        return denoised

    return denoise


def _spans(length: int, tile: int, radius: int) -> list[tuple[slice, slice, slice]]:
    """For each tile along one side: what it writes, what it reads, and which of that it keeps.

    Tiles start on the network's grid and read as far as it sees, so they agree to rounding.
    """
    margin = GRID * math.ceil(radius / GRID)
    count = max(1, math.ceil((length - 2 * margin) / tile))
    step = GRID * math.ceil(length / count / GRID)
    spans = []
    for start in range(0, length, step):
        first = max(start - margin, 0)
        kept = slice(start - first, start - first + step)
        spans.append((slice(start, start + step), slice(first, start + step + margin), kept))
    return spans
