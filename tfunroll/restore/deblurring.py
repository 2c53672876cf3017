"""`tfunroll.deblur`"""

from dataclasses import replace
from typing import Literal

import numpy as np

from tfunroll.errors import InputError
from tfunroll.models.card import exact_deblurrer_folder
from tfunroll.models.folder import Model, Network, model_for
from tfunroll.models.tiles import TILE, Tiling
from tfunroll.noise.description import Noise, WhiteNoise
from tfunroll.operators.blur import CircularBlur, quick_open_blur, trimmed
from tfunroll.planes import as_stack, check_pixels, check_sigma
from tfunroll.restore.arrays import plane_views
from tfunroll.restore.blind import NO_BLUR, estimate_kernel
from tfunroll.restore.compiled import inverter
from tfunroll.restore.deconvolution import deconvolve
from tfunroll.restore.inverse import Inversion, Solver
from tfunroll.restore.result import Result, overall_sigma
from tfunroll.restore.runner import local
from tfunroll.risk.report import Risk
from tfunroll.simulate.kernels import RANDOM_SIDE, Kernel, as_kernel
from tfunroll.simulate.optics import Optics
from tfunroll.types import Array

Boundary = Literal["open", "circular"]
SHARP = "no blur was found, so nothing was changed"
FITTED = "the kernel was fitted to this picture, so agreeing with it says nothing of the error"


def deblur(
    image: Array,
    kernel: Kernel | Optics | None = None,
    sigma: float | None = None,
    boundary: Boundary = "open",
    model: Model = None,
    *,
    channel_axis: int | None = None,
    stack_axis: int | None = None,
    depth_axis: int | None = None,
    progress: bool = True,
) -> Result:
    """Undo the blur of an (H, W) or (H, W, C) image of any real type, size and units.

    `kernel` is a 2-D array, a file, or a description such as "gaussian:1.6", "disk:3" or
    "motion:15,30". It is normalised, and convolved as by `scipy.ndimage.convolve`. Without one,
    camera shake or defocus is estimated, and a sharp picture stays as it is. `sigma` is the noise's
    standard deviation in the image's units, and is estimated by default. An "open" boundary
    assumes nothing about the scene beyond the border; a "circular" one wraps around.

    With a `depth_axis` the image is a volume, and `kernel` is its PSF: a 3-D array with the
    volume's axes, a file or `Optics`. A long run shows its `progress`.

    >>> import scipy.ndimage, skimage.data
    >>> sharp = skimage.data.camera()[100:200, 200:300]
    >>> blurred = scipy.ndimage.gaussian_filter(sharp / 1, 1.6)
    >>> bool(np.std(deblur(blurred, "gaussian:1.6").image - sharp) < np.std(blurred - sharp) / 1.5)
    True
    """
    image = np.array(image)
    check_pixels(image)
    check_sigma(sigma)
    if boundary not in ("open", "circular"):
        raise InputError(f"boundary must be open or circular, not {boundary!r}")
    if depth_axis is not None:
        if kernel is None:
            raise InputError("the blur of a volume is not estimated; give its PSF or its optics")
        axes = channel_axis, stack_axis, depth_axis
        return deconvolve(image, kernel, sigma, boundary == "circular", model, axes, progress)
    if isinstance(kernel, Optics):
        raise InputError("optics give the PSF of a volume; name its depth_axis")
    if kernel is None:
        return _blindly(
            image, model_for("deblur", model), sigma, boundary, channel_axis, stack_axis
        )
    if boundary == "circular" and model in (None, "deblur"):
        # Only a simulation wraps around, and its blur is exact.
        model = exact_deblurrer_folder()
    weights = as_kernel(kernel)
    _check_fits(trimmed(weights), as_stack(image, channel_axis, stack_axis).shape[1:3])
    inversion = deblurring(model_for("deblur", model), weights, boundary)
    restored = image.copy()
    planes, views = (plane_views(x, image, channel_axis, stack_axis) for x in (image, restored))
    return replace(inversion.restore(planes, views, restored, sigma), kernel=weights)


def _blindly(
    image: Array,
    network: Network,
    sigma: float | None,
    boundary: Boundary,
    channel_axis: int | None,
    stack_axis: int | None,
) -> Result:
    """In place. Each page was shaken in its own way, and all of its channels alike."""
    pages = as_stack(image, channel_axis, stack_axis)
    kernels = list(map(estimate_kernel, pages))
    noises: list[Noise] = []
    for page, kernel in zip(pages, kernels, strict=True):
        planes, views = (plane_views(x, page, -1, None) for x in (page.copy(), page))
        if kernel is NO_BLUR:
            noises += [WhiteNoise(0.0)] * len(planes)
        else:
            inversion = deblurring(network, kernel, boundary)
            noises += inversion.restore(planes, views, page, sigma).noise
    side = max(map(len, kernels))
    stacked = np.array([np.pad(kernel, (side - len(kernel)) // 2) for kernel in kernels])
    risk = Risk(reason=SHARP if side == 1 else FITTED)
    kernel = stacked[0] if stack_axis is None else stacked
    return Result(
        image, overall_sigma(sigma, tuple(noises)), tuple(noises), lambda: risk, kernel=kernel
    )


def deblurring(network: Network, kernel: Array, boundary: Boundary, tile: int = TILE) -> Inversion:
    kernel = np.asarray(trimmed(kernel))
    # A blur couples every pixel, but a tile's open border is forgotten within about this far.
    reach = 40 + max(kernel.shape)

    def solver(plane: Array, sigma: float) -> Solver:
        # A server has the open operator only, which a wrapped margin makes circular.
        fits = plane[..., 0].size <= 2 * tile**2 and local(network) is not None
        whole = boundary == "circular" and fits
        make = CircularBlur if whole else quick_open_blur
        tiling = Tiling() if whole else Tiling(reach, tile, wraps=boundary == "circular")
        return Solver(inverter(network, make, plane, sigma, kernel=kernel), tiling, True)

    return Inversion(solver, fallible=boundary == "open")


def _check_fits(kernel: Array, sides: tuple[int, ...]) -> None:
    """Thumbnails may be smaller than an ordinary kernel; anything more is a mistake."""
    if np.any(np.greater(kernel.shape, np.maximum(sides, RANDOM_SIDE))):
        raise InputError(
            "the kernel is too large: at {}x{} it is larger than the image, {}x{}".format(
                *kernel.shape, *sides
            )
        )
