"""`tfunroll.denoise`: arrays of any type and layout in, a Result out."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import numpy.typing as npt

from tfunroll.errors import InputError
from tfunroll.models.folder import Model, model_for
from tfunroll.noise.description import Noise
from tfunroll.noise.estimation import Kind, check_kind
from tfunroll.planes import as_volumes, check_array, check_sigma
from tfunroll.restore.columns import Column, runs_of
from tfunroll.restore.denoised_plane import DenoisedPlane
from tfunroll.restore.denoiser import denoiser_of, with_strength
from tfunroll.restore.page_noise import noises_by_page
from tfunroll.restore.pages import Page
from tfunroll.restore.progress import progress_bar
from tfunroll.restore.result import Result, overall_sigma
from tfunroll.restore.storing import converted
from tfunroll.restore.volumes import volume_denoisers
from tfunroll.risk.report import Risk, peak_of, summarise, with_rounding
from tfunroll.types import Array

MAX_STRENGTH = 10
PLANES_SHARE = 0.75
"""Of a volume's time, about that which goes into its planes one by one."""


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
    depth_axis: int | None = None,
    progress: bool = True,
) -> Result:
    """Denoise an (H, W) or (H, W, C) image of any real type, size and units.

    `sigma` is the standard deviation of white noise, in the image's units. Without it the noise is
    measured in each plane, or once for a stack with `share_noise`. `noise` constrains that to a
    kind, or is an earlier `Result.noise` to use in its place. `strength` removes more or less.
    `repeat` is a second capture of the scene, from which the error is then estimated.

    The result has the image's type, or `dtype`. NaN, `nodata` and codes such as −9999 stay in
    place. `model` is a shipped name, a model folder or a loaded model; fewer `iterations` than it
    has are quicker. `peak` is the white of PSNR, by default the integer type's maximum, or 1 for
    floats. `channel_axis` and `stack_axis` describe other layouts. Along `depth_axis`, which is z
    or time, neighbouring planes help each other, and a long run shows its `progress`.

    >>> noisy = np.random.default_rng(0).normal(100, 10, (200, 300))
    >>> result = denoise(noisy)
    >>> round(result.sigma), bool(result.image.std() < 1)
    (10, True)
    """
    image = np.array(image)  # A copy: the risk is computed later, when the caller's may differ.
    check_array(image)
    check_sigma(sigma)
    _check_options(image, sigma, noise, strength, repeat)
    axes = channel_axis, stack_axis, depth_axis
    depth = as_volumes(image, *axes).shape[1]
    network, across = (
        (model_for("denoise", model), None) if depth_axis is None else volume_denoisers(model)
    )
    restored = converted(image, dtype)
    peak, total_sigma = peak_of(image, peak), with_rounding(sigma, image)
    # What the user says of the noise is all there is to it.
    repair = sigma is None and noise not in ("white", "poisson", "correlated")

    def stack_of(array: Array) -> list[Array]:
        return [page for volume in as_volumes(array, *axes) for page in volume]

    def pages_of(array: Array) -> list[Page]:
        return [Page.inspect(page, nodata, repair) for page in stack_of(array)]

    def views(array: Array) -> list[Array]:
        stack = stack_of(array)
        return [stack[x.number][..., x.channels.start : x.channels.stop] for x in planes]

    pages = pages_of(image)
    if all(page.valid is not None and not page.valid.any() for page in pages):
        raise InputError("the image has nothing but NaN or codes for no data")
    denoiser = with_strength(denoiser_of(network, iterations), strength)
    planes = []
    with progress_bar("denoising", image.size, progress and depth > 1) as bar:
        for number, found in enumerate(noises_by_page(pages, total_sigma, noise, share_noise)):
            for each in found:
                planes.append(DenoisedPlane(number, pages[number], each, denoiser, repair))
                planes[-1].denoise()
            bar.update(PLANES_SHARE * pages[number].stored.size)
        columns = [Column(across, run) for run in runs_of(planes, depth)] if across else []
        for column in columns:
            column.correct(lambda voxels: bar.update((1 - PLANES_SHARE) * voxels))
    for plane, view in zip(planes, views(restored), strict=True):
        plane.store(view)
    as_found = repair and noise == "auto" and not share_noise
    second = None if repeat is None else np.array(repeat)

    @cache
    def assess_planes() -> Risk:
        if second is None:
            by_plane = {plane: plane.assess(total_sigma, network, as_found) for plane in planes}
            for column in columns:
                by_plane |= column.assess(by_plane)
            outcomes = list(by_plane.values())
        else:
            repeats = pages_of(second)
            outcomes = [plane.compare(repeats[plane.number]) for plane in planes]
        for plane in planes:
            plane.release()  # To make room for the map.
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
