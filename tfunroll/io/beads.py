"""A PSF file as a microscope saves it: with several channels, or on a grid of its own."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.interpolate import PchipInterpolator

from tfunroll.errors import InputError
from tfunroll.io.calibration import acquisition_of
from tfunroll.io.images import IMAGE_SUFFIXES, open_pages, read_image, suffix_of
from tfunroll.io.psfs import MAX_VOXELS, normalised_psf, read_psf
from tfunroll.io.reporting import one_line_errors
from tfunroll.types import Array

SAME_SIZE = 0.03


@dataclass(frozen=True)
class Bead:
    psf: Array
    voxel_size: tuple[float | None, ...] = (None, None, None)

    def ratios(self, voxel_size: tuple[float | None, ...]) -> list[float]:
        """How many of its voxels one of that size spans: 1 where either is unknown."""
        found = [x / y if x and y else 1 for x, y in zip(voxel_size, self.voxel_size, strict=True)]
        if not all(0.1 <= ratio <= 10 for ratio in found):
            raise InputError(
                f"its voxels are {voxel_size} µm and the PSF's {self.voxel_size}; "
                "if its own are wrong, give --voxel-size"
            )
        return [1 if abs(ratio - 1) < SAME_SIZE else ratio for ratio in found]

    def on_grid(self, voxel_size: tuple[float | None, ...]) -> Array:
        """Each new voxel gets the light that falls within it, and the centre stays the centre."""
        psf, ratios = self.psf, self.ratios(voxel_size)
        if psf.size / math.prod(ratios) > MAX_VOXELS:
            raise InputError("the PSF is too large on its grid; crop it to one bead")
        for axis, ratio in enumerate(ratios):
            if ratio != 1:
                length, radius = psf.shape[axis], math.ceil(psf.shape[axis] / 2 / ratio)
                edges = length // 2 + 0.5 + ratio * (np.arange(-radius, radius + 2) - 0.5)
                total = np.insert(psf.cumsum(axis, float), 0, 0, axis)
                within = PchipInterpolator(range(length + 1), total, axis)(edges.clip(0, length))
                psf = np.diff(within, axis=axis).clip(0)
        return psf


def is_volume(path: Path) -> bool:
    """Whether a kernel is a file with three dimensions."""
    if not path.exists() or suffix_of(path) not in IMAGE_SUFFIXES:
        return False
    if suffix_of(path) != ".npy":
        return len(open_pages(path)[0].pixels) > 1
    with one_line_errors(f"Cannot use {path}", "it is damaged or unsupported"):
        return np.lib.format.open_memmap(path, mode="r").ndim == 3


def read_beads(path: Path) -> list[Bead]:
    """One for each channel."""
    if suffix_of(path) == ".npy":
        return [Bead(read_psf(path))]
    picture = read_image(path)
    layout, voxel_size = picture.layout, acquisition_of(picture).voxel_size
    assert layout
    stains = layout.indices_along("C")
    if np.count_nonzero(stains == 0) not in (1, *layout.plane_shape):
        raise InputError(f"Cannot use {path}: its axes are {layout.axes}, and a PSF is one stack")
    if not stains.any():
        return [Bead(read_psf(path), voxel_size)]
    with one_line_errors(f"Cannot use {path}"):
        stacks = (picture.pixels[stains == at, ..., 0] for at in range(stains.max() + 1))
        return [Bead(normalised_psf(stack), voxel_size) for stack in stacks]
