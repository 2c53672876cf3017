"""Calibration from other frames, where a frame lacks the centre of k-space (TSENSE, TGRAPPA)."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from tfunroll.io.mri.fourier import padded
from tfunroll.types import Array

ENOUGH = 16
"""The side of a fully sampled centre with which a frame calibrates itself."""
_KEPT = 48


def gathered(
    read: Callable[[int], Array], peers: Callable[[int], Sequence[tuple[int, ...]]]
) -> Callable[[int], Array | None]:
    """From a frame's index to the best calibration among its peers; None if its own is as good.

    Frames are (coils, ..., rows, columns). `peers` gives groups of frames of the same slice, the
    most alike first.
    """

    def centre(index: int) -> Array:
        kspace = read(index)
        return padded(kspace, tuple(np.minimum(kspace.shape[-2:], _KEPT)))

    @cache
    def best_of(group: tuple[int, ...]) -> Array:
        first = centre(group[0])
        total, counts = np.zeros_like(first), np.zeros(first.shape[1:], np.float32)
        for kspace in map(centre, group):
            # One frame's lines agree with each other better than those of several do.
            if _full_side(kspace) == ENOUGH:
                return kspace
            total += kspace
            counts += kspace.any(axis=0)
        return total / np.maximum(counts, 1)

    def calibration(index: int) -> Array | None:
        best, side = None, _full_side(read(index))
        for group in peers(index):
            if side < ENOUGH and (wider := _full_side(best_of(group))) > side:
                best, side = best_of(group), wider
        return best

    return calibration


def _full_side(kspace: Array) -> int:
    centre = padded(kspace, (ENOUGH, ENOUGH)).reshape(-1, ENOUGH, ENOUGH)
    mask = np.count_nonzero(centre, axis=0)
    return next((side for side in range(ENOUGH, 0, -1) if padded(mask, (side, side)).all()), 0)
