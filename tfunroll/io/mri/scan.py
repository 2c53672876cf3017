"""One form for the contents of every MRI file."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from tfunroll.io.mri.fourier import to_images, to_kspace
from tfunroll.types import Array


@dataclass(frozen=True)
class Hints:
    """What the user knows about a file. Whatever is None is worked out from the data."""

    variable: str | None = None
    domain: str | None = None
    centring: str | None = None
    coil_axis: int | None = None
    slice_axis: int | None = None


@dataclass(frozen=True, eq=False)
class Scan:
    shape: tuple[int, int, int, int]
    """(slices, coils, rows, columns)"""
    read: Callable[[int], Array] = field(repr=False)
    stored_as_image: bool
    crop: tuple[int, int] | None = None
    voxel_size: tuple[float, float, float] | None = None
    assumptions: tuple[str, ...] = ()

    def __len__(self) -> int:
        return self.shape[0]

    def kspace(self, index: int) -> Array:
        values = np.array(self.read(index), np.complex64)
        return to_kspace(values) if self.stored_as_image else values

    def images(self, index: int) -> Array:
        values = np.array(self.read(index), np.complex64)
        return values if self.stored_as_image else to_images(values)
