"""`tfunroll.denoise`: arrays of any type and layout in, a Result out."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import numpy.typing as npt

from tfunroll.errors import InputError
from tfunroll.io.planes import as_stack, check_array, check_sigma, fingerprint
from tfunroll.models.folder import Model, Network, cached_model, model_for
from tfunroll.models.tiles import strips, thinned
from tfunroll.noise.clipping import clipping_bounds
from tfunroll.noise.description import Noise, WhiteNoise
from tfunroll.noise.estimation import Kind, check_kind, noise_of, sample
from tfunroll.noise.profile import white_profile
from tfunroll.noise.removal import Denoiser
from tfunroll.restore.arrays import in_type
from tfunroll.restore.denoiser import denoiser_of, with_strength
from tfunroll.restore.pages import Page, measure_noise
from tfunroll.restore.result import Result, overall_sigma
from tfunroll.restore.rounding import conserving_round
from tfunroll.risk.identity import REFERENCE_MODEL, Reference, calibration_of
from tfunroll.risk.plane import assess, subject_of
from tfunroll.risk.repeat import assess_by_repeat
from tfunroll.risk.report import Estimate, Refusal, Risk, peak_of, summarise, with_rounding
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
    _check_options(image, sigma, noise, strength, repeat, dtype)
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
    network = model_for("denoise", model)
    denoiser = with_strength(denoiser_of(network, iterations), strength)
    planes = [
        _Plane(number, page, each, denoiser, repair)
        for number, (page, noises) in enumerate(_with_noise(pages, total_sigma, noise, share_noise))
        for each in noises
    ]
    restored = _converted(image, dtype)
    for plane, view in zip(planes, views(restored), strict=True):
        plane.denoise(view)
    second = None if repeat is None else np.array(repeat)

    @cache
    def assess_planes() -> Risk:
        if second is None:
            outcomes = [plane.assess(total_sigma, network) for plane in planes]
        else:
            repeats = pages_of(second)
            outcomes = [plane.compare(repeats[plane.number]) for plane in planes]
        error_map = np.zeros(image.shape, np.result_type(image.dtype, np.float32))
        maps, rss = views(error_map), sum(plane.rss for plane in planes)
        rounding = sum(x.rounding for x in planes) / (sum(view.size for view in maps) or 1)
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
    rss: float = 0.0
    rounding: float = 0.0
    """The squared distance of the stored result from the input, and from `denoised`."""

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
        stored, valid = self.page.stored[..., self.channels], self.page.valid_in(self.channels)
        for rows in strips(target) if self.denoiser.strength and self.noise.sigma else ():
            data = True if valid is None else valid[rows]
            # Adding the change keeps the digits of wide types that float32 drops.
            change = self.denoised[rows] - np.where(data, stored[rows], 0).astype(np.float32)
            change = np.where(data, change, 0)
            self.rss += float(np.square(change).sum(dtype=np.float64))
            values = np.where(data, stored[rows], 0)
            whole = target.dtype.kind != "f" and stored.dtype.kind != "f"
            if target.dtype.kind != "f":
                exact = change if whole else np.float32(values + change)
                rounded = np.asarray(conserving_round(exact))
                self.rounding += float(np.square(rounded - exact).sum(dtype=np.float64))
                values, change = (values if whole else 0 * rounded), rounded
            np.copyto(target[rows], in_type(values + change, target.dtype), "unsafe", data)

    def assess(self, sigma: float | None, network: Network) -> Estimate | Refusal:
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
        if sigma is not None or not self.repair:
            # What the user said of the noise is checked against the picture.
            found = noise_of(sample(noisy, valid), self.channels)
        stripes = self.page.leftover(self.channels)
        subject = subject_of(self.denoiser, noisy, profile, self._take())
        subject = replace(subject, near_optimal=best, stripes=stripes, valid=valid)
        return assess(subject, found, sigma, reference, as_found=found is self.noise)

    def compare(self, repeat: Page) -> Estimate | Refusal:
        if self.page.valid is not None or repeat.valid is not None:
            return Refusal("a picture with gaps cannot be compared with its repeat")
        return assess_by_repeat(self.noisy(), self.noisy(repeat), self._take())

    def _take(self) -> Array:
        """The result, which then makes room for the map."""
        denoised, self.denoised = self.denoised, None
        assert denoised is not None
        return denoised


def _with_noise(
    pages: list[Page], sigma: float | None, noise: Kind | Sequence[Noise], shared: bool
) -> list[tuple[Page, Sequence[Noise]]]:
    if sigma is not None:
        return [(page, _white(page, sigma)) for page in pages]
    if isinstance(noise, str) and not shared:
        return [(page, measure_noise([page], noise)) for page in pages]
    known = measure_noise(pages, noise) if isinstance(noise, str) else noise
    return list(zip(pages, itertools.cycle(_by_page(known, pages[0])), strict=False))


def _white(page: Page, sigma: float) -> list[Noise]:
    """Colours are still looked at, to see whether they may be mixed."""
    parts = page.parts()
    found = measure_noise([page]) if max(map(len, parts), default=0) > 1 else []
    noises: list[Noise] = []
    for each in found or [WhiteNoise(sigma, channels=part) for part in parts]:
        count = len(each.profile.curve) if each.profile else 1
        bounds = clipping_bounds(thinned(page.values(each.channels)))
        profile = white_profile(sigma, count, *map(float, bounds))
        noises.append(WhiteNoise(sigma, profile=profile, channels=each.channels))
    return noises


def _by_page(noises: Sequence[Noise], page: Page) -> list[list[Noise]]:
    """A page's noises run up through its channels, and then the next page's start."""
    groups: list[list[Noise]] = []
    for noise in noises:
        if not isinstance(noise, Noise) or not noise.profile:
            raise InputError("noise must be a kind, or the noise of an earlier denoising")
        if noise.channels.stop > page.stored.shape[-1]:
            raise InputError("the noise was measured in a picture with more channels")
        if not groups or noise.channels.start < groups[-1][-1].channels.stop:
            groups.append([])
        # Grey that was saved as RGB has one draw of noise, which says nothing of colour.
        alone = len(noise.profile.curve) < len(noise.channels)
        parts = [range(at, at + 1) for at in noise.channels] if alone else [noise.channels]
        groups[-1] += [replace(noise, channels=part) for part in parts]
    return groups or [[]]


def _converted(image: Array, dtype: npt.DTypeLike | None) -> Array:
    if dtype is None or np.dtype(dtype) == image.dtype:
        return image.copy()
    if np.dtype(dtype).kind == "f":
        with np.errstate(over="ignore"):
            return image.astype(dtype)
    if not np.isfinite(image).all():
        raise InputError(f"{np.dtype(dtype)} cannot hold the image's NaN or infinite pixels")
    return in_type(image.astype(float), np.dtype(dtype)).astype(dtype)


def _check_options(
    image: Array,
    sigma: float | None,
    noise: Kind | Sequence[Noise],
    strength: float,
    repeat: Array | None,
    dtype: npt.DTypeLike | None,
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
    try:
        real = dtype is None or np.dtype(dtype).kind in "iuf"
    except TypeError:
        real = False
    if not real:
        raise InputError(f"dtype must be an integer or floating-point type, not {dtype!r}")
