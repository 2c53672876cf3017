"""Masks of pictures with missing pixels."""

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from tfunroll.simulate import scenes
from tfunroll.types import Array


def random_mask(side: int, rng: Generator) -> Array:
    """True where a pixel is known, on a square with scattered gaps, scratches or lettering."""
    kind = rng.random()
    if kind < 0.35:
        known = rng.random((side, side)) < rng.uniform(0.15, 0.95)
    elif kind < 0.5:
        page = scenes.text(np.ones((side, side, 1), np.float32), rng)[..., 0]
        known = np.abs(page - np.median(page)) <= 0.3 * np.ptp(page)
    else:
        sheet = Image.new("1", (side, side), 1)
        for _ in range(rng.integers(2, 12)):
            steps = rng.normal(0, side * rng.uniform(0.02, 0.3), (rng.integers(2, 6), 2))
            path = (rng.uniform(0, side, 2) + steps.cumsum(axis=0)).ravel().tolist()
            width = min(1 + int(rng.exponential(5)), side // 4 + 1)
            ImageDraw.Draw(sheet).line(path, 0, width, "curve")
        known = np.array(sheet)
    known[0, 0] = True
    return known
