"""The part of a large picture that says most about its blur."""

import numpy as np
import scipy.ndimage

from tfunroll.types import Array

WINDOW = 640


def richest_window(page: Array) -> Array:
    """The window with the strongest edges. Where the focus is shallow, that is the sharp part."""
    if max(page.shape[:2]) <= WINDOW or min(page.shape[:2]) < 3:
        return page[:WINDOW, :WINDOW]
    step, cells = 8, WINDOW // 8
    coarse = page[::step, ::step].mean(axis=-1, dtype=float)
    beside = page[2::step, 2::step].mean(axis=-1, dtype=float)
    strength = np.square(coarse[: len(beside), : beside.shape[1]] - beside)
    totals = scipy.ndimage.uniform_filter(strength, cells, origin=-(cells // 2), mode="constant")
    within = totals[: max(len(totals) - cells + 1, 1), : max(totals.shape[1] - cells + 1, 1)]
    top, left = step * np.array(np.unravel_index(within.argmax(), within.shape))
    return page[top : top + WINDOW, left : left + WINDOW]
