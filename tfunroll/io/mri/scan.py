"""One form for the contents of every MRI file."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NoReturn, Self

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.mri.fourier import to_images, to_kspace
from tfunroll.io.picture import MAX_PIXELS
from tfunroll.types import Array

MAX_SIDE = 2048
MAX_COILS = 128
MAX_SLICE_SAMPLES = 1 << 26
"""The limit on coils x rows x columns."""
DOMAINS = ("kspace", "image")
CENTRINGS = ("centred", "corner")


@dataclass(frozen=True)
class Hints:
    """What the user knows about an array. Whatever is None is worked out from the data.

    Axes are counted from 0, in the shape that NumPy, MATLAB or BART reports.
    """

    variable: str | None = None
    domain: str | None = None
    """Either "kspace" or "image"."""
    centring: str | None = None
    """Where k-space has its zero frequency: "centred" or "corner"."""
    coil_axis: int | None = None
    slice_axis: int | None = None
    image_origin: str | None = None
    """The pixel that the transform took as its origin: "corner" for a plain `fft2(image)`."""
    readout_axis: int | None = None
    """Of 3-D k-space: the axis that is transformed to give slices."""

    def __post_init__(self) -> None:
        choices = {"domain": DOMAINS, "centring": CENTRINGS, "image_origin": CENTRINGS}
        for name, allowed in choices.items():
            if (value := getattr(self, name)) not in (None, *allowed):
                raise InputError(f"{name} must be {' or '.join(allowed)}, not {value!r}")


NO_HINTS = Hints()


@dataclass(frozen=True, eq=False)
class Samples:
    """A slice of non-Cartesian k-space, whose last axis runs along the readouts."""

    kspace: Array
    """complex64 (coils, ...)."""
    trajectory: Array
    """(..., 2) in cycles a pixel, along the rows and then the columns."""
    density: Array | None = None
    """(...), the weights that make up for the density of the samples."""


@dataclass(frozen=True)
class Readout:
    """The axis of a 3-D encoded scan that was transformed to give its slices."""

    axis: int
    """Its place among the file's three spatial axes."""
    samples: int
    """Its length before oversampling was cropped."""


@dataclass(frozen=True, eq=False)
class Scan:
    """A file's slices, which are read on demand and from any thread."""

    shape: tuple[int, int, int, int]
    """(slices, coils, rows, columns)."""
    read: Callable[[int], Array] = field(repr=False)
    """A slice in the domain in which it is stored: (coils, rows, columns), centred."""
    stored_as_image: bool
    assumptions: tuple[str, ...] = ()
    crop: tuple[int, int] | None = None
    """The header's reconstruction size, if it is smaller than the encoded one."""
    voxel_size: tuple[float, float, float] | None = None
    """Millimetres from one row, column and slice to the next."""
    affine: Array | None = field(default=None, repr=False)
    """From (row, column, slice) to NIfTI's world coordinates."""
    volumes: int = 1
    """The slices are this many volumes in a row, such as echoes or repetitions."""
    calibration: Callable[[int], Array | None] | None = field(default=None, repr=False)
    """Centred k-space over a slice's field of view, if better than its own for sensitivities."""
    noise: Array | None = field(default=None, repr=False)
    """(coils, samples) of noise alone, at the level that it has in the k-space."""
    samples: Callable[[int], Samples] | None = field(default=None, repr=False)
    """Takes the place of `read` in a non-Cartesian scan, whose rows and columns are the image's."""
    readout: Readout | None = None
    crop_start: tuple[int, int] | None = None
    """The crop's first row and column. By default, the centre pixel stays the centre."""
    corner_origin_axes: tuple[int, ...] = ()
    """Those of -2 and -1 along which reading swaps the image's halves."""
    volume_dimensions: tuple[tuple[int, int], ...] = ()
    """BART's dimensions that count the volumes, each with its size, the slowest first."""
    space: int = 1
    """NIfTI's code for the coordinates of `affine`; 1 is the scanner's."""

    def __post_init__(self) -> None:
        check_shape(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def kspace(self, index: int) -> Array:
        """complex64 (coils, rows, columns), centred, with missing samples exactly zero."""
        values = self._stored(index)
        return to_kspace(values) if self.stored_as_image else values

    def images(self, index: int) -> Array:
        """complex64 (coils, rows, columns), not cropped."""
        values = self._stored(index)
        return values if self.stored_as_image else to_images(values)

    def cropped(self, images: Array) -> Array:
        if self.crop is None:
            return images
        rows, columns = self.crop
        centred = self.shape[2] // 2 - rows // 2, self.shape[3] // 2 - columns // 2
        top, left = self.crop_start or centred
        return images[..., top : top + rows, left : left + columns]

    def noted(self, *notes: str) -> Self:
        return replace(self, assumptions=(*self.assumptions, *notes))

    def _stored(self, index: int) -> Array:
        return np.array(self.read(range(len(self))[index]), np.complex64, order="C")


def with_crop(scan: Scan, wanted: Sequence[int]) -> Scan:
    """A side of 0 is unknown, and stays as it is."""
    sizes = scan.shape[2:]
    rows, columns = (int(min(crop or size, size)) for crop, size in zip(wanted, sizes, strict=True))
    if (rows, columns) == sizes:
        return scan
    note = f"cropped from {sizes[0]}x{sizes[1]} to {rows}x{columns}"
    return replace(scan, crop=(rows, columns)).noted(note)


def off_the_grid(index: int) -> NoReturn:
    """The `read` of a non-Cartesian scan."""
    raise InputError("it is non-Cartesian, and only Cartesian k-space will do here")


def check_shape(shape: tuple[int, int, int, int]) -> None:
    slices, coils, rows, columns = shape
    if 0 in shape:
        raise InputError("it is empty")
    if max(rows, columns) > MAX_SIDE:
        raise InputError(f"it is too large: {rows}x{columns}, beyond {MAX_SIDE}x{MAX_SIDE}")
    if coils > MAX_COILS:
        raise InputError(f"it is too large: {coils} coils, beyond {MAX_COILS}")
    if math.prod(shape[1:]) > MAX_SLICE_SAMPLES:
        raise InputError(
            f"it is too large: {coils} coils of {rows}x{columns}, "
            f"beyond {MAX_SLICE_SAMPLES:,} samples a slice"
        )
    if slices * rows * columns > MAX_PIXELS:
        raise InputError(
            f"it is too large: {slices:,} slices of {rows}x{columns}, beyond {MAX_PIXELS:,} voxels"
        )


def finite(values: Array) -> Array:
    if not np.isfinite(values).all():
        raise InputError("it has NaN or infinite values")
    return values


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def voxel_size_of(*sizes: float) -> tuple[float, float, float] | None:
    """None unless the header has the pixel's size. An unknown thickness becomes 1 mm."""
    row, column, thickness = (float(size) if 0 < size < math.inf else 0 for size in sizes)
    return (row, column, thickness or 1.0) if row and column else None
