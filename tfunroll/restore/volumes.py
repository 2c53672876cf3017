"""Letting neighbouring planes, each denoised alone, correct each other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.ndimage

from tfunroll.layers.levels import BAND_SHARES, OPPONENT
from tfunroll.models.boxes import Window, run_in_boxes
from tfunroll.models.folder import Model, Network, cached_model, model_for, volume_model
from tfunroll.models.served import Served
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.models.volumes import VolumeDenoiser, VolumeNetwork
from tfunroll.noise.bands import opponent
from tfunroll.noise.clipping import clipped_mean
from tfunroll.noise.profile import FAINTEST_VARIANCE, Profile
from tfunroll.noise.survey import KNOTS
from tfunroll.planes import LARGEST
from tfunroll.types import Array, Example

DEPTH_REACH = VolumeDenoiser.REACH[0]
"""The planes on either side that denoising one plane needs."""


def volume_denoisers(model: Model) -> tuple[Network, VolumeDenoiser]:
    """The networks within planes and across them. `model` replaces the one of its kind."""
    if model in (None, VolumeDenoiser.TASK):
        return model_for("denoise", None), volume_model(VolumeDenoiser)
    given = (
        model
        if isinstance(model, UnrolledNetwork | Served | VolumeNetwork)
        else cached_model(model or "")
    )
    if isinstance(given, VolumeNetwork):
        return model_for("denoise", None), volume_model(VolumeDenoiser, given)
    return model_for("denoise", given), volume_model(VolumeDenoiser)


@dataclass(frozen=True)
class Slice:
    """A (height, width, 1 or 3) plane that has been denoised alone."""

    denoised: Array
    removed: Array
    """In σ, which half precision is enough for."""
    profile: Profile

    @classmethod
    def of(cls, noisy: Array, denoised: Array, profile: Profile) -> Self:
        removed = noisy - denoised
        if profile.low > -LARGEST or profile.high < LARGEST:
            # The bias of clipping is in every plane alike, and would pass for lost detail.
            bias = np.asarray(clipped_mean(denoised, profile.sigma, profile.low, profile.high))
            removed -= np.clip(2.5 * profile.verdicts.white - 0.5, 0, 1) * (bias - denoised)
        return cls(denoised, (removed / profile.sigma).clip(-1e4, 1e4).astype(np.float16), profile)

    def fields(self, window: Window, channel: int) -> list[Array]:
        """The network's inputs, for grey, luma or a chroma."""
        noise, denoised = self.profile, self.denoised[window]
        removed = noise.sigma * self.removed[window].astype(np.float32)
        brightness = scipy.ndimage.uniform_filter((denoised + removed).mean(axis=-1), 3)
        curve = noise.curve[channel] * np.sum(BAND_SHARES * noise.spectrum[channel])
        variance = np.interp((brightness - noise.darkest) / noise.span, KNOTS, curve)
        deviation = noise.sigma * np.sqrt(np.maximum(variance, FAINTEST_VARIANCE))
        return [opponent(denoised)[..., channel], opponent(removed)[..., channel], deviation]


def corrections(
    network: VolumeDenoiser, slices: Sequence[Slice], done: Callable[[int], object] = int
) -> Array:
    """(depth, height, width, channels): what to add to each slice, in its σ."""
    sigmas = np.array([each.profile.sigma for each in slices], np.float32)
    unit = sigmas.max()
    found = np.empty((len(slices), *slices[0].denoised.shape), np.float16)
    for channel in range(found.shape[-1]):

        def inputs_in(window: Window, channel: int = channel) -> Example:
            fields = zip(*(x.fields(window[1:], channel) for x in slices[window[0]]), strict=True)
            names = "denoised", "removed", "deviation"
            return {x: np.array(y, np.float32) / unit for x, y in zip(names, fields, strict=True)}

        run_in_boxes(network.correction, inputs_in, found[..., channel], done)
    for plane, sigma in zip(found, sigmas, strict=True):
        values = plane.astype(np.float32) * (unit / sigma)
        plane[...] = (values @ OPPONENT.T if plane.shape[-1] == 3 else values).clip(-1e4, 1e4)
    return found
