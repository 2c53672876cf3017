"""From arrays to planes: the grey or RGB images that a network restores."""

import hashlib
from numbers import Integral

import numpy as np

from tfunroll.errors import InputError
from tfunroll.types import Array

MAX_PIXELS = 500_000_000
"""The most samples (planes x height x width x channels) that an array or a file may hold."""
MAX_CHANNELS = 4
LARGEST = 1e15
"""The limit on pixel values and σ, whose squares are summed in float32."""
LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)


def as_stack(image: Array, channel_axis: int | None = None, stack_axis: int | None = None) -> Array:
    """A view of `image` as (planes, height, width, channels); writing to it writes to `image`."""
    return as_volumes(image, channel_axis, stack_axis)[:, 0]


def as_volumes(
    image: Array,
    channel_axis: int | None = None,
    stack_axis: int | None = None,
    depth_axis: int | None = None,
) -> Array:
    """A view of `image` as (volumes, depth, height, width, channels)."""
    for axis in (channel_axis, stack_axis, depth_axis):
        if not isinstance(axis, Integral | None):
            raise InputError(f"an axis is one whole number, not {axis!r}; reshape to one stack")
    outer = [axis for axis in (stack_axis, depth_axis) if axis is not None]
    if channel_axis is None and image.ndim == 3 + len(outer):
        channel_axis = max(
            set(range(-image.ndim, 0)) - {x % image.ndim - image.ndim for x in outer}
        )
        if image.shape[channel_axis] > MAX_CHANNELS:
            raise InputError(
                f"shape {image.shape} is ambiguous: name its channel_axis or its stack_axis"
                + ", or a volume's depth_axis" * (depth_axis is None)
            )
    named = {0: stack_axis, 1: depth_axis, 4: channel_axis}
    given = [axis for axis in named.values() if axis is not None]
    valid = {axis % image.ndim for axis in given if -image.ndim <= axis < image.ndim}
    if image.ndim != 2 + len(given) or len(valid) != len(given):
        sides = "height, width" if depth_axis is None else "depth, height, width"
        raise InputError(
            f"expected an image of shape ({sides}) or ({sides}, channels), not "
            f"{image.shape} with channel_axis={channel_axis} and stack_axis={stack_axis}"
            + f" and depth_axis={depth_axis}"
            * (depth_axis is not None)
        )
    places = [*range(len(outer)), -1][: len(given)]
    missing = [place for place, axis in named.items() if axis is None]
    return np.expand_dims(np.moveaxis(image, given, places), missing)


def check_array(image: Array) -> None:
    if image.dtype.kind not in "iuf":
        raise InputError(f"expected integer or floating-point pixels, not {image.dtype}")
    if not 0 < image.size <= MAX_PIXELS:
        raise InputError(f"the image has {image.size:,} samples; expected 1 to {MAX_PIXELS:,}")


def check_pixels(image: Array) -> None:
    check_array(image)
    extreme = np.abs([float(image.min()), float(image.max())]).max()
    if not np.isfinite(extreme):
        raise InputError("the image has NaN or infinite pixels")
    if extreme >= LARGEST:
        raise InputError(f"the image has values beyond {LARGEST:g}; is that a code for no data?")


def check_sigma(sigma: float | None) -> None:
    if sigma is not None and not 0 <= sigma < LARGEST:
        raise InputError(f"sigma must be a number from 0 to {LARGEST:g}, not {sigma}")


def channel_groups(channels: int) -> list[slice]:
    """The channels restored together: the first three of three or four, and any other alone."""
    colour = 3 if channels in (3, 4) else 0
    return [slice(0, 3)] * bool(colour) + [slice(at, at + 1) for at in range(colour, channels)]


def split_planes(stack: Array) -> list[Array]:
    """Views of a stack's planes, each (height, width, 1 or 3)."""
    return [page[..., group] for page in stack for group in channel_groups(stack.shape[-1])]


def varying_parts(plane: Array) -> list[slice]:
    """All of a plane's channels, or if some are constant, as alpha often is, each other alone."""
    varying = [at for at in range(plane.shape[-1]) if np.any(plane[..., at] != plane[0, 0, at])]
    whole = len(varying) == plane.shape[-1]
    return [slice(None)] if whole else [slice(at, at + 1) for at in varying]


def to_grey(images: Array) -> Array:
    """BT.601 luma, as a last axis of length 1."""
    return images @ LUMA if images.shape[-1] == 3 else images


def to_255(plane: Array) -> Array:
    """The scale on which simulated noise is stated: 8-bit values, or else the plane's own range."""
    if plane.dtype == np.uint8:
        return plane
    scaled = plane.astype(np.float32)
    scaled -= scaled.min()
    scaled *= 255 / (scaled.max() or 1)
    return scaled


def centre_crop(plane: Array, side: int) -> Array:
    top, left = (max(length - side, 0) // 2 for length in plane.shape[:2])
    return plane[top : top + side, left : left + side]


def distinct_channels(plane: Array) -> Array:
    """With grey that was saved as RGB back in one channel: its noise is a single draw."""
    return plane[..., :1] if (plane[..., 1:] == plane[..., :1]).all() else plane


def as_float(plane: Array) -> Array:
    return distinct_channels(plane).astype(np.float32)


def fingerprint(plane: Array) -> str:
    """Recognises a plane again, whatever its type, and reveals nothing of it."""
    return hashlib.sha256(as_float(plane).tobytes()).hexdigest()[:12]
