"""Made-up anatomy, for training with no data."""

import numpy as np
import scipy.ndimage
import skimage.draw

from tfunroll.types import Array


def phantom(side: int, rng: np.random.Generator) -> Array:
    """A shell around folded tissue and random ellipses, with values from 0 to 1."""

    def ellipse(middle: Array, radii: Array, angle: float) -> tuple[Array, Array]:
        (row, column), (down, across) = middle * side, radii * side
        return skimage.draw.ellipse(row, column, down, across, (side, side), angle)

    image, head = np.zeros((side, side), np.float32), np.zeros((side, side), bool)
    middle, radii, tilt = rng.uniform(0.47, 0.53, 2), rng.uniform(0.3, 0.45, 2), rng.normal(0, 0.2)
    image[ellipse(middle, radii, tilt)] = rng.uniform(0.5, 1)
    head[ellipse(middle, 0.9 * radii, tilt)] = True
    folds = scipy.ndimage.gaussian_filter(rng.normal(size=image.shape), rng.uniform(2, 5)) > 0
    inside = np.where(folds, rng.uniform(0.15, 0.7), rng.uniform(0.15, 0.7))
    for _ in range(rng.integers(5, 20)):
        spot = ellipse(rng.uniform(0.25, 0.75, 2), rng.uniform(0.01, 0.12, 2), rng.uniform(-3, 3))
        inside[spot] = rng.random()
    return scipy.ndimage.gaussian_filter(np.where(head, inside, image), 0.6).astype(np.float32)
