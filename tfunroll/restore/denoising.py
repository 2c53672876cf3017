"""`tfunroll.denoise`: arrays of any type and layout in, a Result out."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Self, get_args

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.planes import check_pixels, check_sigma, distinct_channels, fingerprint
from tfunroll.models.folder import Model, Network, cached_model, model_for
from tfunroll.models.tiles import strips
from tfunroll.restore.arrays import in_type, plane_views
from tfunroll.restore.result import Result, overall_sigma
from tfunroll.restore.unit_denoiser import unit_denoiser
from tfunroll.risk.identity import REFERENCE_MODEL, Reference, calibration_of
from tfunroll.risk.noise import Noise, UnitDenoiser
from tfunroll.risk.noise_estimation import Kind, estimate_noise, white_noise
from tfunroll.risk.plane import Subject, assess, squared_distance
from tfunroll.risk.report import (
    Estimate,
    Refusal,
    Risk,
    peak_of,
    rounding_variance,
    summarise,
    with_rounding,
)
from tfunroll.risk.sensitivity import finite_difference
from tfunroll.types import Array


def denoise(
    image: Array,
    sigma: float | None = None,
    model: Model = None,
    *,
    noise: Kind = "auto",
    iterations: int | None = None,
    peak: float | None = None,
    channel_axis: int | None = None,
    stack_axis: int | None = None,
) -> Result:
    """Denoise an (H, W) or (H, W, C) image of any real type, size and units.

    `sigma` is the standard deviation of white noise, in the image's units. Without it the noise is
    estimated plane by plane, and so is its kind unless `noise` names it. `model` is a shipped
    name, a model folder or a loaded model; fewer `iterations` than it has are quicker. `peak` is
    the white of PSNR, by default the integer type's maximum, or 1 for floats. `channel_axis` and
    `stack_axis` describe other layouts.

    >>> noisy = np.random.default_rng(0).normal(100, 10, (200, 300))
    >>> result = denoise(noisy)
    >>> round(result.sigma), bool(result.image.std() < 1)
    (10, True)
    """
    image = np.array(image)  # A copy: the risk is computed later, when the caller's may differ.
    check_pixels(image)
    check_sigma(sigma)
    if noise not in get_args(Kind):
        raise InputError(f"noise must be one of {', '.join(get_args(Kind))}, not {noise!r}")
    if sigma is not None and noise not in ("auto", "white"):
        raise InputError(f"sigma describes white noise; leave it out for {noise} noise")
    peak, rounding = peak_of(image, peak), rounding_variance(image)

    def views(array: Array) -> list[Array]:
        return plane_views(array, image, channel_axis, stack_axis)

    stored_planes = views(image)
    network = model_for("denoise", model)
    total_sigma = with_rounding(sigma, image)
    denoiser = unit_denoiser(network, iterations)
    planes = [_Plane.denoise(stored, total_sigma, noise, denoiser) for stored in stored_planes]
    restored = image.copy()
    for plane, view in zip(planes, views(restored), strict=True):
        if plane.noise.sigma:
            plane.write(view)

    @cache
    def assess_planes() -> Risk:
        outcomes = [plane.assess(total_sigma, noise, network) for plane in planes]
        rss = sum(plane.rss for plane in planes)
        planes.clear()  # Their results make room for the map.
        error_map = np.zeros(image.shape, np.result_type(image.dtype, np.float32))
        return summarise(outcomes, error_map, views(error_map), rss, peak, rounding)

    noises = tuple(plane.noise for plane in planes)
    return Result(restored, overall_sigma(sigma, noises), noises, assess_planes)


@dataclass(frozen=True)
class _Plane:
    stored: Array
    noisy: Array
    """The distinct channels of `stored`."""
    denoised: Array
    noise: Noise
    denoiser: UnitDenoiser

    @classmethod
    def denoise(
        cls, stored: Array, sigma: float | None, kind: Kind, denoiser: UnitDenoiser
    ) -> Self:
        noisy = distinct_channels(stored)
        noise = estimate_noise(noisy, kind) if sigma is None else white_noise(noisy, sigma)
        return cls(stored, noisy, noise.remove(noisy, denoiser), noise, denoiser)

    def write(self, target: Array) -> None:
        for rows in strips(target):
            # Subtracting the noise keeps the digits of wide types that float32 drops.
            removed = self.noisy[rows].astype(np.float32) - self.denoised[rows]
            target[rows] = in_type(self.stored[rows] - removed, target.dtype)

    @property
    def rss(self) -> float:
        return squared_distance(self.denoised, self.stored)

    def assess(self, sigma: float | None, kind: Kind, network: Network) -> Estimate | Refusal:
        learned = network.card.data.get("noisy_pictures") if network.card else None
        if learned and fingerprint(self.stored) in learned:
            return Refusal("the model saw this picture's noise in training, which hides its error")
        calibrated = network if network.card and network.card.calibration else None

        def reference() -> Reference:
            chosen = calibrated or cached_model(REFERENCE_MODEL)
            return Reference(unit_denoiser(chosen), calibration_of(chosen))

        is_reference = bool(calibrated) and sigma is None and not self.denoiser.stops_early
        derivative = finite_difference(partial(self.noise.remove, denoiser=self.denoiser))
        subject = Subject(self.noisy, self.denoised, derivative, self.denoiser.tiling, is_reference)
        found = self.noise if sigma is None else estimate_noise(self.noisy, kind)
        return assess(subject, found, sigma, reference)
