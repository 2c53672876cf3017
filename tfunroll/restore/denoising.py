"""`tfunroll.denoise`: arrays of any type and layout in, a Result out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import numpy.typing as npt

from tfunroll.errors import InputError
from tfunroll.models.folder import Model, Network, cached_model, model_for
from tfunroll.noise.description import Noise
from tfunroll.noise.estimation import Kind, check_kind, noise_of, sample
from tfunroll.noise.removal import Denoiser
from tfunroll.planes import as_stack, check_array, check_sigma, fingerprint
from tfunroll.restore.denoiser import denoiser_of, with_strength
from tfunroll.restore.page_noise import noises_by_page
from tfunroll.restore.pages import Page
from tfunroll.restore.result import Result, overall_sigma
from tfunroll.restore.storing import Stored, converted, store
from tfunroll.risk.identity import REFERENCE_MODEL, Reference, calibration_of
from tfunroll.risk.plane import assess, squared_distance, subject_of
from tfunroll.risk.repeat import assess_by_repeat
from tfunroll.risk.report import Estimate, Refusal, Risk, peak_of, summarise, with_rounding
from tfunroll.risk.sure import TOLERATED_FLAWS
from tfunroll.types import Array

MAX_STRENGTH = 10


def denoise(
    image: Array,
    sigma: float | None = None,
    model: Model = None,
    *,
    noise: Kind | Sequence[Noise] = "auto",
    strength: float = 1.0,
    repeat: Array | None = None,
    share_noise: bool = False,
    dtype: npt.DTypeLike | None = None,
    nodata: float | None = None,
    iterations: int | None = None,
    peak: float | None = None,
    channel_axis: int | None = None,
    stack_axis: int | None = None,
) -> Result:
    """Denoise an (H, W) or (H, W, C) image of any real type, size and units.

    `sigma` is the standard deviation of white noise, in the image's units. Without it the noise is
    measured in each plane, or once for a stack with `share_noise`. `noise` constrains that to a
    kind, or is an earlier `Result.noise` to use in its place. `strength` removes more or less.
    `repeat` is a second capture of the scene, from which the error is then estimated.

    The result has the image's type, or `dtype`. NaN, `nodata` and codes such as −9999 stay in
    place. `model` is a shipped name, a model folder or a loaded model; fewer `iterations` than it
    has are quicker. `peak` is the white of PSNR, by default the integer type's maximum, or 1 for
    floats. `channel_axis` and `stack_axis` describe other layouts.

    >>> noisy = np.random.default_rng(0).normal(100, 10, (200, 300))
    >>> result = denoise(noisy)
    >>> round(result.sigma), bool(result.image.std() < 1)
    (10, True)
    """
    image = np.array(image)  # A copy: the risk is computed later, when the caller's may differ.
    check_array(image)
    check_sigma(sigma)
    _check_options(image, sigma, noise, strength, repeat)
    network = model_for("denoise", model)
    restored = converted(image, dtype)
    peak, total_sigma = peak_of(image, peak), with_rounding(sigma, image)
    # What the user says of the noise is all there is to it.
    repair = sigma is None and noise not in ("white", "poisson", "correlated")

    def pages_of(array: Array) -> list[Page]:
        return [Page.inspect(x, nodata, repair) for x in as_stack(array, channel_axis, stack_axis)]

    def views(array: Array) -> list[Array]:
        stack = as_stack(array, channel_axis, stack_axis)
        return [stack[x.number][..., x.channels.start : x.channels.stop] for x in planes]

    pages = pages_of(image)
    if all(page.valid is not None and not page.valid.any() for page in pages):
        raise InputError("the image has nothing but NaN or codes for no data")
    denoiser = with_strength(denoiser_of(network, iterations), strength)
    planes = [
        _Plane(number, pages[number], each, denoiser, repair)
        for number, noises in enumerate(noises_by_page(pages, total_sigma, noise, share_noise))
        for each in noises
    ]
    for plane, view in zip(planes, views(restored), strict=True):
        plane.denoise(view)
    as_found = repair and noise == "auto" and not share_noise
    second = None if repeat is None else np.array(repeat)

    @cache
    def assess_planes() -> Risk:
        if second is None:
            outcomes = [plane.assess(total_sigma, network, as_found) for plane in planes]
        else:
            repeats = pages_of(second)
            outcomes = [plane.compare(repeats[plane.number]) for plane in planes]
        for plane in planes:
            plane.denoised = None  # To make room for the map.
        error_map = np.zeros(image.shape, np.result_type(image.dtype, np.float32))
        maps, rss = views(error_map), sum(plane.stored.rss for plane in planes)
        rounding = sum(x.stored.rounding for x in planes) / (sum(view.size for view in maps) or 1)
        risk = summarise(outcomes, error_map, maps, rss, peak, rounding)
        for plane, view in zip(planes, maps, strict=True):
            if (valid := plane.page.valid_in(plane.channels)) is not None:
                view[~valid] = np.nan
        return risk

    noises = tuple(plane.noise for plane in planes)
    return Result(restored, overall_sigma(sigma, noises), noises, assess_planes)


@dataclass
class _Plane:
    """Channels of a page that are denoised together."""

    number: int
    page: Page
    noise: Noise
    denoiser: Denoiser
    repair: bool
    denoised: Array | None = None
    stored: Stored = field(default_factory=Stored)

    @property
    def channels(self) -> range:
        return self.noise.channels

    def noisy(self, page: Page | None = None) -> Array:
        """Worked out at each use, as it is as large as the result."""
        assert self.noise.profile
        distinct = self.channels[: len(self.noise.profile.curve)]
        return (page or self.page).values(distinct, self.noise if self.repair else None)

    def denoise(self, target: Array) -> None:
        assert self.noise.profile
        self.denoised = self.denoiser(self.noisy(), self.noise.profile)
        if self.denoiser.strength and self.noise.sigma:
            given = self.page.stored[..., self.channels.start : self.channels.stop]
            self.stored = store(self.denoised, given, self.page.valid_in(self.channels), target)

    def assess(self, sigma: float | None, network: Network, as_found: bool) -> Estimate | Refusal:
        """`as_found` is whether the noise is this plane's own, as measured with no constraint."""
        learned = network.card.data.get("noisy_pictures") if network.card else None
        if learned and fingerprint(self.page.stored[..., self.channels]) in learned:
            return Refusal("the model saw this picture's noise in training, which hides its error")
        own, noisy, profile = calibration_of(network), self.noisy(), self.noise.profile
        assert profile

        def reference() -> Reference:
            chosen = network if own else cached_model(REFERENCE_MODEL)
            calibration = calibration_of(chosen)
            assert calibration
            return Reference(denoiser_of(chosen), calibration)

        best = bool(own) and self.denoiser.strength == 1 and not self.denoiser.stops_early
        found, valid = self.noise, self.page.valid_in(self.channels[: noisy.shape[-1]])
        if not as_found:
            page = self.page if self.repair else self.page.without_stripes()
            distinct = self.channels[: noisy.shape[-1]]
            found = noise_of(sample(page.values(distinct), valid), self.channels)
            if not self.repair:
                flaws = squared_distance(page.values(distinct, found), noisy) / noisy.size
                if flaws > TOLERATED_FLAWS * found.sigma**2:
                    return Refusal("stripes or bad pixels stay when the noise is described")
        stripes = self.page.leftover(self.channels)
        subject = subject_of(self.denoiser, noisy, profile, self.denoised)
        subject = replace(subject, near_optimal=best, stripes=stripes, valid=valid)
        return assess(subject, found, sigma, reference, as_found)

    def compare(self, repeat: Page) -> Estimate | Refusal:
        if self.page.valid is not None or repeat.valid is not None:
            return Refusal("a picture with gaps cannot be compared with its repeat")
        assert self.denoised is not None
        return assess_by_repeat(self.noisy(), self.noisy(repeat), self.denoised)


def _check_options(
    image: Array,
    sigma: float | None,
    noise: Kind | Sequence[Noise],
    strength: float,
    repeat: Array | None,
) -> None:
    if not isinstance(noise, list | tuple):
        check_kind(noise)
    if sigma is not None and noise not in ("auto", "white"):
        raise InputError("sigma describes white noise; leave it out for any other")
    if not 0 <= strength <= MAX_STRENGTH:
        raise InputError(f"strength must be from 0 to {MAX_STRENGTH}, not {strength}")
    if repeat is not None:
        check_array(np.asarray(repeat))
        if np.shape(repeat) != image.shape:
            raise InputError(f"the repeat has shape {np.shape(repeat)}, not {image.shape}")
