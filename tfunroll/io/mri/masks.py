"""Sampling masks from files."""

from pathlib import Path

import numpy as np

from tfunroll.errors import InputError
from tfunroll.types import Array


def read_mask(path: Path, shape: tuple[int, int]) -> Array:
    mask = np.load(path) != 0
    if mask.shape != tuple(shape):
        raise InputError(f"Cannot use {path}: it is {mask.shape}, not {shape}")
    shifted = np.fft.fftshift(mask)
    middle = tuple(slice(3 * side // 8, 5 * side // 8) for side in shape)
    return shifted if shifted[middle].sum() > mask[middle].sum() else mask
