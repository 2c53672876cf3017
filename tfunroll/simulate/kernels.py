"""Blur kernels: from a description such as `gaussian:1.6`, or at random for training."""

import math
import os
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.ndimage

from tfunroll.errors import InputError
from tfunroll.io.kernels import MAX_SIDE, normalised_kernel, read_kernel
from tfunroll.types import Array

DESCRIPTIONS = "gaussian:SIGMA, gaussian:SIGMA,SIGMA,ANGLE, disk:RADIUS or motion:LENGTH,ANGLE"
RANDOM_SIDE = 33

Kernel = Array | str | os.PathLike[str]
"""An array, a file or a description."""


def as_kernel(kernel: Kernel) -> Array:
    """The kernel as float32 with a sum of 1, or an InputError that says what is wrong with it."""
    if not isinstance(kernel, str | os.PathLike):
        return normalised_kernel(kernel)
    # One letter before a colon is a Windows drive.
    if re.match(r"[a-zA-Z]{2,}(:|$)", str(kernel)) and not Path(kernel).exists():
        return normalised_kernel(described(str(kernel)))
    return read_kernel(Path(kernel))


def described(text: str) -> Array:
    """The kernel of a description. Lengths are in pixels, and angles in degrees anticlockwise."""
    name, _, arguments = text.lower().partition(":")
    try:
        numbers = [float(word) for word in arguments.split(",")]
    except ValueError:
        numbers = []
    makers: dict[tuple[str, int], Callable[..., Array]] = {
        ("gaussian", 1): gaussian,
        ("gaussian", 3): gaussian,
        ("disk", 1): disk,
        ("motion", 1): motion,
        ("motion", 2): motion,
    }
    if not (maker := makers.get((name, len(numbers)))):
        raise InputError(f"the kernel {text!r} is not a file, nor one of {DESCRIPTIONS}")
    if not all(map(math.isfinite, numbers)) or min(numbers[: max(len(numbers) - 1, 1)]) <= 0:
        raise InputError(f"the kernel {text!r} needs positive, finite sizes")
    return maker(*numbers)


def gaussian(along: float, across: float | None = None, angle: float = 0.0) -> Array:
    """Standard deviations along the direction `angle` and across it."""
    along, across = max(along, 1e-3), max(across or along, 1e-3)
    u, v = _turned(_grid(math.ceil(4 * max(along, across))), angle)
    return _normalised(np.exp(-0.5 * ((u / along) ** 2 + (v / across) ** 2)))


def disk(radius: float) -> Array:
    """Defocus: each pixel has the share of its area that the disk covers."""
    rows, columns = _grid(math.ceil(radius - 0.5))
    shifts = (np.arange(15) - 7) / 15
    inside = (
        np.hypot(rows + down, columns + right) <= radius for down in shifts for right in shifts
    )
    return _normalised(sum(inside, np.zeros(rows.shape)))


def motion(length: float, angle: float = 0.0) -> Array:
    """An even, straight streak that covers `length` pixels, with antialiased edges."""
    half = max(length - 1, 0) / 2
    u, v = _turned(_grid(math.ceil(half)), angle)
    return _normalised(np.maximum(1 - np.hypot(np.maximum(np.abs(u) - half, 0), v), 0))


def shake(extent: float, rng: np.random.Generator) -> Array:
    """Camera shake: a smooth random path, `extent` pixels across, through a slightly soft lens."""
    jolts = rng.normal(size=(2, 400))
    velocity = scipy.ndimage.gaussian_filter1d(jolts, rng.uniform(15, 80), mode="wrap")[:, :256]
    path = np.cumsum(velocity + rng.normal(0, 0.5 * velocity.std(), (2, 1)), axis=1)
    path -= (path.min(axis=1, keepdims=True) + path.max(axis=1, keepdims=True)) / 2
    path *= extent / 2 / np.abs(path).max()
    positions = _grid(math.ceil(extent / 2) + 2)[1][0]
    rows, columns = np.maximum(1 - np.abs(path[..., None] - positions), 0)
    return _normalised(scipy.ndimage.gaussian_filter(rows.T @ columns, rng.uniform(0, 0.7)))


def random_kernel(rng: np.random.Generator) -> Array:
    """A Gaussian, a disk, a streak or a shake, on a square of RANDOM_SIDE."""
    angle, width = rng.uniform(0, 180), rng.triangular(0.4, 1.4, 3.2)
    makers = [
        lambda: gaussian(width),
        lambda: gaussian(width, rng.uniform(0.5, 4), angle),
        lambda: disk(rng.triangular(0.8, 2, 8)),
        lambda: motion(rng.uniform(3, 29), angle),
        lambda: shake(rng.uniform(5, 27), rng),
    ]
    kernel = makers[rng.choice(len(makers), p=[0.27, 0.08, 0.1, 0.1, 0.45])]()
    return np.pad(kernel, (RANDOM_SIDE - len(kernel)) // 2)


def _grid(radius: int) -> Array:
    if 2 * radius + 1 > MAX_SIDE:
        raise InputError(f"the kernel would be larger than {MAX_SIDE}x{MAX_SIDE}")
    return np.mgrid[-radius : radius + 1, -radius : radius + 1].astype(np.float64)


def _turned(grid: Array, angle: float) -> tuple[Array, Array]:
    """Coordinates along and across a direction. Rows count downwards."""
    (rows, columns), turn = grid, math.radians(angle)
    cos, sin = math.cos(turn), math.sin(turn)
    return columns * cos - rows * sin, columns * sin + rows * cos


def _normalised(kernel: Array) -> Array:
    return kernel / kernel.sum()
