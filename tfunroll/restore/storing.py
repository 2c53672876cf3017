"""Putting a denoised plane into the caller's type."""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from tfunroll.errors import InputError
from tfunroll.models.tiles import strips
from tfunroll.restore.arrays import in_type
from tfunroll.restore.rounding import conserving_round, whole_change
from tfunroll.types import Array


class Stored(NamedTuple):
    rss: float = 0.0
    rounding: float = 0.0
    """The squared distance that denoising, and then rounding, moved the samples."""


def converted(image: Array, dtype: npt.DTypeLike | None) -> Array:
    """A copy, to store the result in."""
    try:
        kind = np.dtype(image.dtype if dtype is None else dtype)
    except TypeError:
        kind = np.dtype(object)
    if kind.kind not in "iuf":
        raise InputError(f"dtype must be an integer or floating-point type, not {dtype!r}")
    if kind.kind == "f" or kind == image.dtype:
        with np.errstate(over="ignore"):  # A code for no data may become infinite.
            return image.astype(kind)
    if not np.isfinite(image).all():
        raise InputError(f"{kind} cannot hold the image's NaN or infinite pixels")
    return in_type(image.astype(float), kind).astype(kind)


def store(denoised: Array, given: Array, valid: Array | None, target: Array) -> Stored:
    """Samples that are not `valid` keep what `target` holds."""
    rss = rounding = 0.0
    for rows in strips(target):
        data = True if valid is None else valid[rows]
        # Adding the change keeps the digits of wide types that float32 drops.
        base = np.where(data, given[rows], 0)
        change = np.where(data, denoised[rows] - base.astype(np.float32), 0)
        rss += _energy(change)
        if target.dtype.kind != "f":
            rounder = whole_change
            if given.dtype.kind == "f":
                change += base - base.round()
                base, rounder = base.round(), conserving_round
            exact, change = change, np.asarray(rounder(change))
            rounding += _energy(change - exact)
        np.copyto(target[rows], in_type(base + change, target.dtype), "unsafe", data)
    return Stored(rss, rounding)


def _energy(values: Array) -> float:
    return float(np.square(values).sum(dtype=np.float64))
