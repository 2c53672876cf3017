"""Removing noise of a known profile with a network, in Python and in exported graphs."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfunroll.models.graphs import compiled_proxes, inlined, subgraph
from tfunroll.models.tiles import Tiling
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.noise.clipping import lost_at_top, undo_clipping
from tfunroll.noise.pooling import local_mean
from tfunroll.noise.profile import Profile, unpacked
from tfunroll.planes import LARGEST
from tfunroll.types import Array, Tensor

REACH = 64
"""Beyond this, or a block's own radius, a pixel's effect is below rounding."""


@dataclass(frozen=True)
class Denoiser:
    run: Callable[[Array, Profile], Array]
    """For one float32 tile."""
    tiling: Tiling
    stops_early: bool = False
    strength: float = 1.0

    def __call__(self, plane: Array, profile: Profile) -> Array:
        if not profile.sigma:
            return plane.astype(np.float32)
        return self.tiling.apply(lambda piece: [self.run(piece, profile)], plane)[0]


def local_denoiser(network: UnrolledNetwork, iterations: int | None = None) -> Denoiser:
    return _traced(network, iterations or len(network.steps))


@functools.lru_cache(maxsize=8)
def _traced(network: UnrolledNetwork, count: int) -> Denoiser:
    """Once per channel count, whatever the sizes; and again for white noise, which is quicker."""
    graph = functools.cache(functools.partial(removal_graph, network, iterations=count))

    def run(plane: Array, profile: Profile) -> Array:
        flat = bool(np.all(profile.curve == 1) and np.all(profile.spectrum == 1))
        inputs = tf.convert_to_tensor(plane, tf.float32), tf.convert_to_tensor(profile.packed())
        return np.asarray(graph(plane.shape[-1], flat)(*inputs))

    block = network.proxes[0].radius
    tiling = Tiling(min(count * block, max(REACH, block + 12)))
    return Denoiser(run, tiling, stops_early=count < len(network.steps))


def removal_graph(
    network: UnrolledNetwork, channels: int, flat: bool = False, iterations: int | None = None
) -> Callable[[Tensor, Tensor], Tensor]:
    """A function of a plane and its packed profile. `flat` skips what white noise can spare."""

    def remove(plane: Tensor, noise: Tensor) -> Tensor:
        return _remove(network, plane, unpacked(noise, channels), flat, iterations)

    specs = tf.TensorSpec((None, None, channels)), tf.TensorSpec((None,))
    return subgraph(remove).get_concrete_function(*specs)


def _remove(
    network: UnrolledNetwork,
    plane: Tensor,
    profile: Profile,
    flat: bool,
    iterations: int | None,
) -> Tensor:
    levels = None if flat else profile.levels(plane)
    estimates = network.unroll(
        plane[None],
        profile.sigma[None],
        proxes=compiled_proxes(network, inlined),
        iterations=iterations,
        levels=levels,
    )
    denoised = estimates[-1][0]
    low, high, said = profile.low, profile.high, profile.verdicts
    if levels is not None:
        own = levels.variance[0, ..., :1]
        wide = local_mean(own, 4, passes=2)
        denoised += _spill(own, wide, profile) * (plane - denoised)

    def unbiased() -> Tensor:
        shift = undo_clipping(denoised, profile.sigma, low, high) - denoised
        if levels is not None:
            # Any noise is cut off at the top. At the bottom only white noise surely is, since
            # photons pile up at zero by themselves.
            deviation = profile.sigma * tf.sqrt(wide * tf.reduce_mean(profile.powers))
            lift = (1 - said.compression) * lost_at_top(denoised, deviation, high)
            shift = lift + tf.clip_by_value(2.5 * said.white - 0.5, 0, 1) * (shift - lift)
        # The bounds come from a sample of the picture, which may have missed its extremes. A probe
        # oversteps them too, but by less than the noise.
        slack = profile.sigma * tf.sqrt(tf.reduce_max(profile.curve))
        within = tf.clip_by_value(denoised + shift, low, high)
        return tf.where((plane >= low - slack) & (plane <= high + slack), within, denoised)

    return tf.cond((low > -LARGEST) | (high < LARGEST), unbiased, lambda: denoised)


def _spill(own: Tensor, wide: Tensor, profile: Profile) -> Tensor:
    """The share of the removed noise that belongs to far brighter pixels nearby.

    A filter spreads what it removes over its window, though nearly all of it lay at the bright end.
    `own` is the variance of luma at each pixel, and `wide` is that around it.
    """
    # One photon anywhere may be shared out to pixels that caught none.
    gain = (profile.curve[0, -1] - profile.curve[0, 0]) * profile.sigma / profile.span
    return 1 - tf.minimum(tf.sqrt(4 * (own + 4 * gain**2) / wide), 1.0)
