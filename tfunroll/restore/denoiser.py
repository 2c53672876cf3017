"""A network as a quick function of a plane and its noise."""

from dataclasses import replace
from functools import partial

import numpy as np

from tfunroll.errors import InputError
from tfunroll.models.folder import Network
from tfunroll.models.tiles import Tiling
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.noise.profile import Profile
from tfunroll.noise.removal import Denoiser, local_denoiser, removal_graph
from tfunroll.restore.runner import local, run
from tfunroll.types import Array


def denoiser_of(network: Network, iterations: int | None = None) -> Denoiser:
    """`iterations` stops the network early."""
    if (own := local(network)) is not None:
        return _stopping(own, iterations)
    if iterations is not None:
        raise InputError("a served model always runs all of its iterations")

    def ask(plane: Array, profile: Profile) -> Array:
        graph = partial(removal_graph, channels=plane.shape[-1])
        return run(network, graph, ["image"], image=plane, noise=profile.packed())[0]

    return Denoiser(ask, Tiling(network.radius))


def _stopping(network: UnrolledNetwork, iterations: int | None) -> Denoiser:
    count = len(network.steps)
    if iterations not in (None, *range(1, count + 1)):
        raise InputError(f"iterations must be from 1 to {count} for this model, not {iterations}")
    count = int(iterations or count)
    recipe = network.card.training.get("recipe", {}) if network.card else {}
    if count < len(network.steps) and not recipe.get("early_share"):
        raise InputError("the model was trained without --early-share, so it cannot stop early")
    return local_denoiser(network, count)


def with_strength(denoiser: Denoiser, strength: float) -> Denoiser:
    """Below 1, that share of the noise is removed. Above, it is taken to be so much stronger.

    Understating the noise would leave it in patches, where leaving a share of it looks like grain.
    """

    def stronger(plane: Array, profile: Profile) -> Array:
        if strength < 1:
            return np.asarray(plane + strength * (denoiser.run(plane, profile) - plane))
        return denoiser.run(plane, profile._replace(sigma=profile.sigma * np.float32(strength)))

    return denoiser if strength == 1 else replace(denoiser, run=stronger, strength=strength)
