"""One shape for the pixels of every file, and the way back to the file's own."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tfunroll.errors import InputError
from tfunroll.planes import MAX_PIXELS


@dataclass(frozen=True)
class Layout:
    """A file's axes, in tifffile's letters: Y and X are the image and `colour_axis` its channels.

    Every other axis counts planes.
    """

    axes: str
    shape: tuple[int, ...]
    colour_axis: int | None = None

    @classmethod
    def of(cls, sizes: dict[str, int], plane: tuple[int, ...]) -> "Layout":
        """Whole planes of (height, width, samples), one after another along the named axes."""
        axes, shape = "".join(sizes) + "YXS", (*sizes.values(), *plane)
        return cls(axes, shape, len(sizes) + 2) if plane[2] > 1 else cls(axes[:-1], shape[:-1])

    @property
    def planes_and_samples(self) -> tuple[int, int]:
        samples = 1 if self.colour_axis is None else self.shape[self.colour_axis]
        return math.prod(self.plane_shape), samples

    def to_planes(self, array: np.ndarray) -> np.ndarray:
        moved = np.moveaxis(array, self._image_axes, range(-len(self._image_axes), 0))
        planes, samples = self.planes_and_samples
        return moved.reshape(planes, *(self.shape[axis] for axis in self._image_axes[:2]), samples)

    def from_planes(self, planes: np.ndarray) -> np.ndarray:
        count = len(self._image_axes)
        moved = planes.reshape(*self.plane_shape, *planes.shape[1 : 1 + count])
        return np.moveaxis(moved, range(-count, 0), self._image_axes)

    @property
    def _image_axes(self) -> list[int]:
        colour = [] if self.colour_axis is None else [self.colour_axis]
        return [self.axes.index("Y"), self.axes.index("X"), *colour]

    @property
    def plane_axes(self) -> str:
        return "".join(name for axis, name in enumerate(self.axes) if axis not in self._image_axes)

    @property
    def plane_shape(self) -> list[int]:
        return [size for axis, size in enumerate(self.shape) if axis not in self._image_axes]

    def indices_along(self, name: str) -> np.ndarray:
        """Each plane's index along an axis, which is 0 if there is no such axis."""
        indices = np.indices(self.plane_shape).reshape(-1, math.prod(self.plane_shape))
        at = self.plane_axes.find(name)
        return indices[at] if at >= 0 else np.zeros(indices.shape[1], int)


@dataclass(frozen=True, eq=False)
class Picture:
    """An image file's pixels, in its own type and units, and what is needed to write it back."""

    pixels: np.ndarray
    """(planes, height, width, channels), with 1 (grey), 3 (RGB) or 4 (CMYK) channels.

    From `open_pages`, those of a large file are `lazy.Planes`."""
    alpha: np.ndarray | None = None
    """(planes, height, width, 1), of the type of `pixels`."""
    icc_profile: bytes | None = field(default=None, repr=False)
    exif: bytes = field(default=b"", repr=False)
    dpi: tuple[float, float] | None = None
    min_is_white: bool = False
    premultiplied: bool = False
    layout: Layout | None = None
    png_chunks: dict[bytes, bytes] = field(default_factory=dict, repr=False)
    tiff_options: dict[str, Any] = field(default_factory=dict, repr=False)
    nodata: float | None = None
    """The value that marks a pixel without data, from a TIFF's GDAL_NODATA tag. It may be NaN."""
    nifti_header: Any = field(default=None, repr=False)

    def as_float(self) -> "Picture":
        """The same picture with float32 pixels and alpha, in the same units."""
        with np.errstate(over="ignore"):  # A float64 code for no data may become infinite.
            return replace(
                self,
                pixels=self.pixels.astype(np.float32, copy=False),
                alpha=None if self.alpha is None else self.alpha.astype(np.float32, copy=False),
                # Rounded as the pixels are, so that it still equals those that it marks.
                nodata=None if self.nodata is None else float(np.float32(self.nodata)),
            )

    @property
    def samples(self) -> np.ndarray:
        """The pixels with the alpha as a last channel."""
        return self.pixels if self.alpha is None else np.concatenate([self.pixels, self.alpha], -1)

    @property
    def fitting_layout(self) -> Layout | None:
        """The file's layout, unless the number of planes or channels has changed since."""
        counts = len(self.pixels), self.pixels.shape[-1] + (self.alpha is not None)
        return self.layout if self.layout and self.layout.planes_and_samples == counts else None


def check_size(shape: tuple[int, ...]) -> None:
    if not 0 < (samples := math.prod(shape)) <= MAX_PIXELS:
        raise InputError(f"it has {samples:,} samples; expected 1 to {MAX_PIXELS:,}")


def split_alpha(samples: np.ndarray, has_alpha: bool) -> tuple[np.ndarray, np.ndarray | None]:
    native = np.ascontiguousarray(samples, samples.dtype.newbyteorder("="))
    return (native[..., :-1].copy(), native[..., -1:].copy()) if has_alpha else (native, None)


def turn_upright(planes: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF or TIFF orientation to (planes, height, width, channels)."""
    if swaps_sides(orientation):
        planes = planes.swapaxes(1, 2)
    flips = {2: (2,), 3: (1, 2), 4: (1,), 6: (2,), 7: (1, 2), 8: (1,)}
    return np.flip(planes, flips.get(orientation, ()))


def swaps_sides(orientation: int) -> bool:
    return orientation in (5, 6, 7, 8)
