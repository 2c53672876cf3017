"""A network as a quick function of planes whose noise has σ = 1."""

import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfunroll.errors import InputError
from tfunroll.models.folder import Network
from tfunroll.models.served import Served
from tfunroll.models.tiles import Tiling
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.restore.compiled import compiled_proxes
from tfunroll.risk.noise import UnitDenoiser
from tfunroll.types import Array, Tensor

FURTHER_REACH = 36
"""What later iterations add to a block's radius. Beyond it, a pixel's effect is below rounding."""


def unit_denoiser(network: Network, iterations: int | None = None) -> UnitDenoiser:
    """`iterations` stops the network early."""
    if isinstance(network, Served):
        if iterations is not None:
            raise InputError("a served model always runs all of its iterations")
        return UnitDenoiser(
            lambda plane: network.run("client", "image", image=plane, sigma=1)[0],
            Tiling(network.radius),
        )

    count = len(network.steps)
    if iterations not in (None, *range(1, count + 1)):
        raise InputError(f"iterations must be from 1 to {count} for this model, not {iterations}")
    count = int(iterations or count)
    recipe = network.card.training.get("recipe", {}) if network.card else {}
    if count < len(network.steps) and not recipe.get("early_share"):
        raise InputError("the model was trained without --early-share, so it cannot stop early")
    return _traced(network, count)


@functools.lru_cache(maxsize=8)
def _traced(network: UnrolledNetwork, count: int) -> UnitDenoiser:
    """Once per channel count, whatever the sizes."""

    def denoise(plane: Tensor) -> Tensor:
        proxes = compiled_proxes(network)
        return network.unroll(plane[None], [1.0], proxes=proxes, iterations=count)[-1][0]

    @functools.cache
    def graph(channels: int) -> Callable[[Tensor], Tensor]:
        function = tf.function(denoise, autograph=False)
        return function.get_concrete_function(tf.TensorSpec((None, None, channels)))

    def run(plane: Array) -> Array:
        return np.asarray(graph(plane.shape[-1])(tf.constant(plane, tf.float32)))

    block = network.proxes[0].radius
    tiling = Tiling(min(count * block, block + FURTHER_REACH))
    return UnitDenoiser(run, tiling, stops_early=count < len(network.steps))
