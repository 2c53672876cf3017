"""Patterns for undersampling k-space. They are boolean and centred."""

import bisect
import math
import os
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.ndimage

from tfunroll.errors import InputError
from tfunroll.types import Array

Sides = tuple[int, int]

RATE_TOLERANCE = 0.1
"""How far a mask's share of k-space may be from the one asked for, relative to it."""
GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


def variable_density(shape: Sides, rate: float, rng: np.random.Generator) -> Array:
    """Radial view ordering: golden-angle spokes, each taking a few samples from the centre out."""
    mask, length = _calibration(shape, rate), max(shape) // 4 + 1
    wanted, angle = round(rate * mask.size), rng.uniform(0, 2 * math.pi)
    while (missing := wanted - mask.sum()) > 0:
        spokes = max(missing // length, 1)
        angles = angle + GOLDEN_ANGLE * np.arange(spokes + 1)[:, None]
        radii = math.sqrt(2) * rng.random((spokes, min(length, missing))) ** 1.5
        _mark(mask, radii * np.sin(angles[:-1]), radii * np.cos(angles[:-1]))
        angle = angles[-1, 0]
    return mask


def poisson_disc(shape: Sides, rate: float, rng: np.random.Generator) -> Array:
    """Dart throwing with a spacing that grows outwards, and shrinks until the rate is met."""
    mask, reach = _calibration(shape, rate), math.ceil(2 / math.sqrt(rate))
    rows, columns = (np.arange(side) / side * 2 - 1 for side in shape)
    spacing = 1 + 2 * np.hypot(rows[:, None], columns)
    spacing *= reach / spacing.max()
    # The distance to the nearest sample, with a margin to paint on.
    padded = np.pad(scipy.ndimage.distance_transform_edt(~mask), reach)
    clearance = padded[reach:-reach, reach:-reach]
    disc = np.hypot(*np.ogrid[-reach : reach + 1, -reach : reach + 1])
    missing = round(rate * mask.size) - mask.sum()
    while missing > 0:
        for row, column in rng.permutation(np.argwhere(clearance >= spacing)).tolist():
            if missing and clearance[row, column] >= spacing[row, column]:
                window = padded[row : row + len(disc), column : column + len(disc)]
                np.minimum(window, disc, out=window)
                missing -= 1
        spacing *= 0.9
    return clearance == 0


def pseudo_radial(shape: Sides, rate: float, rng: np.random.Generator) -> Array:
    """Evenly spaced straight spokes through the centre, rounded to the grid."""
    first, along = rng.random(), np.linspace(-1, 1, max(shape) // 2 * 2 + 1)

    def spokes(count: int) -> Array:
        angles = (first + np.arange(count)[:, None]) * math.pi / count
        down, across = np.sin(angles), np.cos(angles)
        to_edge = along / np.maximum(np.abs(down), np.abs(across))
        return _mark(np.zeros(shape, bool), to_edge * down, to_edge * across)

    count = bisect.bisect(range(1, 4 * max(shape)), rate, key=lambda n: spokes(n).mean())
    return min(spokes(max(count, 1)), spokes(count + 1), key=lambda mask: abs(mask.mean() - rate))


def random_lines(shape: Sides, rate: float, rng: np.random.Generator) -> Array:
    return _lines(shape, rate, lambda free, count: rng.permutation(free)[:count])


def equispaced_lines(shape: Sides, rate: float, rng: np.random.Generator) -> Array:
    offset = rng.random()
    return _lines(shape, rate, lambda free, n: ((offset + np.arange(n)) * free / n).astype(int))


def regular_lines(shape: Sides, rate: float, rng: np.random.Generator) -> Array:
    """Parallel imaging: every nth column, with a centre unless that was scanned separately."""
    step = int(np.clip(round(1.3 / rate), 2, 6))
    columns = (np.arange(shape[1]) - shape[1] // 2) % step == 0
    columns[centre(shape[1], min(rng.choice([1, 16, 24, 24, 32]), shape[1] // 4))] = True
    return np.tile(columns, (shape[0], 1))


def partial_fourier(shape: Sides, rng: np.random.Generator) -> Array:
    """From 9/16 to 7/8 of the columns, or of the rows, starting at either end."""
    axis = rng.integers(2)
    kept = (np.arange(shape[axis]) < rng.uniform(9 / 16, 7 / 8) * shape[axis])[
        :: rng.choice([-1, 1])
    ]
    return np.broadcast_to(kept if axis else kept[:, None], shape)


MASKS = {
    "variable-density": variable_density,
    "poisson": poisson_disc,
    "radial": pseudo_radial,
    "random-lines": random_lines,
    "equispaced-lines": equispaced_lines,
}


def as_mask(mask: str | os.PathLike[str], shape: Sides, rng: np.random.Generator) -> Array:
    """From a file, or from a kind and a percentage such as "poisson:20"."""
    if Path(mask).is_file():
        from tfunroll.io.mri import read_mask

        return read_mask(Path(mask), shape)
    kind, _, percentage = os.fspath(mask).partition(":")
    if kind not in MASKS:
        raise InputError(f"the mask {mask} is neither a file nor one of {', '.join(MASKS)}")
    if not re.fullmatch(r"\d+(\.\d*)?%?", percentage):
        raise InputError(f"the mask {mask} needs the percentage that it samples, as in {kind}:25")
    rate = float(percentage.removesuffix("%")) / 100
    if not 0.02 <= rate <= 1:
        raise InputError(f"the mask {mask} must sample from 2 to 100 percent")
    pattern = np.ones(shape, bool) if rate == 1 else MASKS[kind](shape, rate, rng)
    if abs(pattern.mean() / rate - 1) > RATE_TOLERANCE:
        raise InputError(
            f"the mask {mask} is impossible at {shape[0]}x{shape[1]}: the nearest samples "
            f"{pattern.mean():.1%}"
        )
    return pattern


def _lines(shape: Sides, rate: float, choose: Callable[[int, int], Array]) -> Array:
    """Whole columns: a third of them in the centre, and `choose(free, count)` of the others."""
    count, columns = max(round(rate * shape[1]), 1), np.zeros(shape[1], bool)
    columns[centre(shape[1], max(round(0.32 * count), 1))] = True
    free = np.flatnonzero(~columns)
    columns[free[choose(len(free), count - columns.sum())]] = True
    return np.tile(columns, (shape[0], 1))


def _calibration(shape: Sides, rate: float) -> Array:
    """A fully sampled centre, which has a twentieth of the samples."""
    mask = np.zeros(shape, bool)
    mask[*(centre(side, max(round(side * math.sqrt(rate / 20)), 1)) for side in shape)] = True
    return mask


def centre(length: int, count: int) -> slice:
    """`count` indices about the DC of a centred axis."""
    return slice(length // 2 - count // 2, length // 2 - count // 2 + count)


def _mark(mask: Array, down: Array, across: Array) -> Array:
    """Set the samples nearest to points whose coordinates are ±1 at the edges."""
    rows, columns = (
        np.rint(position * side / 2).astype(int) + side // 2
        for position, side in zip((down, across), mask.shape, strict=True)
    )
    inside = (rows >= 0) & (rows < len(mask)) & (columns >= 0) & (columns < mask.shape[1])
    mask[rows[inside], columns[inside]] = True
    return mask
