"""`tfunroll.inpaint`"""

import numpy as np
import numpy.typing as npt

from tfunroll.errors import InputError
from tfunroll.models.folder import Model
from tfunroll.models.tiles import Tiling, thinned
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.noise.description import WhiteNoise
from tfunroll.operators import Masking
from tfunroll.planes import as_stack, check_array, check_pixels, check_sigma, distinct_channels
from tfunroll.restore.arrays import in_type, plane_views
from tfunroll.restore.compiled import solver_of
from tfunroll.restore.result import Result
from tfunroll.restore.runner import local_network
from tfunroll.risk.report import Risk
from tfunroll.types import Array

REACH = 64
UNKNOWABLE = "nothing was measured in the gaps, so their error cannot be estimated"


def inpaint(
    image: Array,
    mask: npt.ArrayLike,
    sigma: float | None = None,
    model: Model = None,
    *,
    channel_axis: int | None = None,
    stack_axis: int | None = None,
) -> Result:
    """Fill in the pixels of an (H, W) or (H, W, C) image where the (H, W) `mask` is not zero.

    The others stay as they are, unless `sigma` gives their noise. What lies under the mask is
    ignored, and may be NaN. The shipped deblurring model serves by default.

    >>> ramp = np.add.outer(np.arange(40.0), np.arange(40))
    >>> bool(np.abs(inpaint(ramp * (1 - np.eye(40)), np.eye(40)).image - ramp).max() < 3)
    True
    """
    image = np.array(image)
    check_array(image)
    check_sigma(sigma)
    stack = as_stack(image, channel_axis, stack_axis)
    missing = _checked(np.asarray(mask), stack.shape[1:3])
    # One of the known values, so that a constant channel is still seen to be constant.
    stack[:, missing] = stack[:, *np.unravel_index(missing.argmin(), missing.shape), None]
    check_pixels(image)
    solve, known = solver_of(_network(model), Masking), ~missing[..., None]

    def fill(view: Array) -> None:
        plane = distinct_channels(view)
        contrast = np.sqrt(np.var(thinned(plane[~missing]), axis=0, dtype=float).mean())

        def restored(piece: Array, inside: Array) -> list[Array]:
            if inside.all() and not sigma:
                return [piece]
            if not inside.any():
                raise InputError("the mask has a gap that is too large to fill in")
            result = solve(piece, sigma or 0.0, contrast, inside[None])[0]
            return [in_type(np.array(result), view.dtype)]

        filled = Tiling(REACH).apply(restored, plane, known)[0]
        np.copyto(view, filled, "unsafe", where=True if sigma else ~known)

    views = plane_views(image, image, channel_axis, stack_axis)
    for view in views:
        fill(view)
    noises = (WhiteNoise(sigma or 0.0),) * len(views)
    return Result(image, sigma or 0.0, noises, lambda: Risk(reason=UNKNOWABLE))


def _network(model: Model) -> UnrolledNetwork:
    network = local_network(model, "inpainting has no client; ask its serving_default")
    if network.card and network.card.task != "deblur":
        network.card.check_task("inpaint")
    return network


def _checked(mask: Array, sides: tuple[int, ...]) -> Array:
    if mask.dtype.kind not in "biuf" or mask.shape not in (sides, (*sides, 1)):
        raise InputError(f"the mask must be numbers of the image's shape {sides}, not {mask.shape}")
    if (missing := mask.reshape(sides) != 0).all():
        raise InputError("the mask covers every pixel; it must be zero where the image is intact")
    return missing
