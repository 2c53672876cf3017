"""Between a caller's array and the planes that are restored."""

import numpy as np

from tfunroll.errors import InputError
from tfunroll.planes import as_stack, split_planes, varying_parts
from tfunroll.types import Array


def plane_views(
    target: Array, image: Array, channel_axis: int | None, stack_axis: int | None
) -> list[Array]:
    """Views of `target`, which is laid out as `image`, for each plane that varies in `image`."""
    views, planes = (
        split_planes(as_stack(each, channel_axis, stack_axis)) for each in (target, image)
    )
    pairs = zip(views, planes, strict=True)
    return [view[..., part] for view, plane in pairs for part in varying_parts(plane)]


def in_type(values: Array, dtype: np.dtype) -> Array:
    """`values`, rounded and clipped in place to what `dtype` can hold."""
    if not np.isfinite(values).all():
        raise InputError("the result is not finite: the model is damaged or σ is absurd")
    if dtype.kind == "f":
        return (
            np.clip(values, np.finfo(dtype).min, np.finfo(dtype).max)
            if dtype.itemsize < 4
            else values
        )
    limits = np.iinfo(dtype)
    # A wide type's maximum rounds up as a float, and would wrap around.
    top = values.dtype.type(limits.max)
    top = np.nextafter(top, 0) if int(top) > limits.max else top
    return np.clip(np.rint(values, out=values), limits.min, top, out=values)
