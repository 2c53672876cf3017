"""`tfunroll.upscale`"""

from typing import Literal

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io import MAX_PIXELS
from tfunroll.io.enlarging import check_downsampling
from tfunroll.models.folder import Model, Network, model_for
from tfunroll.models.tiles import TILE, Tiling
from tfunroll.planes import as_stack, check_pixels, check_sigma
from tfunroll.restore.arrays import plane_views
from tfunroll.restore.compiled import inverter, shrinking
from tfunroll.restore.inverse import Inversion, Solver
from tfunroll.restore.result import Result
from tfunroll.types import Array

Method = Literal["bicubic", "box"]
REACH = 16
"""The input pixels by which tiles overlap. The network sees farther, but makes little of it."""


def upscale(
    image: Array,
    factor: int,
    model: Model = None,
    *,
    sigma: float | None = None,
    downsampling: Method = "bicubic",
    channel_axis: int | None = None,
    stack_axis: int | None = None,
) -> Result:
    """Enlarge an (H, W) or (H, W, C) image of any real type, size and units 2, 3 or 4 times.

    `downsampling` is how the image is taken to have lost its detail: antialiased "bicubic"
    resizing, or "box", the mean of blocks. `sigma` is its noise's standard deviation. By default
    it is measured.

    >>> upscale(np.arange(6, dtype=np.uint8).reshape(2, 3), 2).image.shape
    (4, 6)
    """
    image = np.array(image)
    check_pixels(image)
    check_sigma(sigma)
    check_downsampling(factor, downsampling)
    factor = int(factor)
    as_stack(image, channel_axis, stack_axis)
    if image.size * factor**2 > MAX_PIXELS:
        raise InputError(f"the result would have more than {MAX_PIXELS:,} samples")
    inversion = upscaling(model_for("upscale", model), factor, downsampling)

    # Constant planes keep their values, and the others are overwritten.
    named = {axis % image.ndim for axis in (channel_axis, stack_axis) if axis is not None}
    rows, columns, *_ = (axis for axis in range(image.ndim) if axis not in named)
    restored = image.repeat(factor, rows).repeat(factor, columns)
    planes, views = (plane_views(x, image, channel_axis, stack_axis) for x in (image, restored))
    return inversion.restore(planes, views, restored, sigma)


def upscaling(network: Network, factor: int, method: Method, tile: int = TILE) -> Inversion:
    def solver(plane: Array, sigma: float) -> Solver:
        run = inverter(network, shrinking, plane, sigma, factor=factor, box=method == "box")
        return Solver(run, Tiling(REACH, tile // factor))

    return Inversion(solver)
