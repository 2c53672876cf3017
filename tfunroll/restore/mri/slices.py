"""One slice of k-space in NumPy, and what follows from it without a network."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import numpy.typing as npt

from tfunroll.errors import InputError
from tfunroll.io.mri import Scan, to_images, to_kspace
from tfunroll.io.mri.scan import MAX_COILS, MAX_SLICE_SAMPLES
from tfunroll.simulate.masks import centre
from tfunroll.types import Array

LARGEST = 1e30


@dataclass(frozen=True, eq=False)
class Slice:
    kspace: Array
    """(coils, rows, columns), centred and complex64. Missing samples are zero."""
    is_image: bool = False
    """Whether it was stored as an image, so that its zeros are not missing samples."""
    crop: tuple[int, int] | None = None

    @classmethod
    def of_array(cls, values: npt.ArrayLike, is_image: bool = False) -> Self:
        coils = as_coils(values, "the image" if is_image else "the k-space")
        return cls(to_kspace(coils) if is_image else coils, is_image)

    @property
    def mask(self) -> Array:
        return np.logical_or(self.kspace.any(axis=0), self.is_image)

    @property
    def is_full(self) -> bool:
        """Zero padding, partial Fourier and cut corners do not count as undersampling."""
        mask = self.mask
        if not mask.any():
            return True
        box, mirrored = boxes(mask)
        down, across = (
            np.linspace(-1, 1, whole.stop - whole.start)[part.start - whole.start :][
                : part.stop - part.start
            ]
            for part, whole in zip(box, mirrored, strict=True)
        )
        return bool(np.all(mask[box] | (np.hypot(down[:, None], across) > 0.9)))

    @property
    def acquired(self) -> Array:
        """The mask, in which zero padding around a full acquisition is not for filling in.

        What partial Fourier left out is: its mirror image was measured.
        """
        mask = self.mask
        if not self.is_full:
            return mask
        acquired = np.ones_like(mask)
        if mask.any():
            box, mirrored = boxes(mask)
            acquired[mirrored], acquired[box] = False, True
        return acquired

    @property
    def plain(self) -> Array:
        """The magnitude of the zero-filled image: the coils' root sum of squares."""
        return self.cropped(np.linalg.norm(to_images(self.kspace), axis=0))

    def cropped(self, images: Array) -> Array:
        return resized(images, self.crop) if self.crop else images

    def resized(self, sides: tuple[int, int]) -> Self:
        """With another field of view."""
        return type(self)(to_kspace(resized(to_images(self.kspace), sides)), self.is_image)


def boxes(mask: Array) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """The box around the samples, and that around them and their mirror images."""
    box, mirrored = [], []
    for axis, side in enumerate(mask.shape):
        first, last = np.flatnonzero(mask.any(axis=1 - axis))[[0, -1]]
        box.append(slice(first, last + 1))
        reach = max(side // 2 - first, last - side // 2)
        # An even count of lines is one short on one side, and scanners round their counts.
        lopsided = abs(first + last - side // 2 * 2) > 2
        whole = slice(max(side // 2 - reach, 0), min(side // 2 + reach + 1, side))
        mirrored.append(whole if lopsided else box[-1])
    return tuple(box), tuple(mirrored)


def read_slice(scan: Scan, index: int) -> Slice:
    return Slice(scan.kspace(index), scan.stored_as_image, scan.crop)


def as_coils(values: npt.ArrayLike, name: str) -> Array:
    """Checked, and as complex64 of (coils, rows, columns)."""
    array = np.asarray(values)
    if array.dtype.kind not in "iufc":
        raise InputError(f"{name} must hold numbers, not {array.dtype}")
    if array.ndim not in (2, 3) or not array.size:
        raise InputError(
            f"{name} must be (rows, columns) or (coils, rows, columns), not {array.shape}"
        )
    if array.ndim == 3 and (len(array) > MAX_COILS or len(array) > 4 * array.shape[-1]):
        raise InputError(
            f"{name} is {array.shape}; its coils, at most {MAX_COILS}, must come first"
        )
    if array.size > MAX_SLICE_SAMPLES:
        raise InputError(f"{name} has {array.size:,} samples, beyond {MAX_SLICE_SAMPLES:,}")
    if not np.abs(array).max() < LARGEST:
        raise InputError(f"{name} has values that are NaN, infinite or beyond {LARGEST:g}")
    return array.reshape(-1, *array.shape[-2:]).astype(np.complex64)


def resized(values: Array, sides: tuple[int, int]) -> Array:
    """The last two axes, cropped or padded with zeros about their centres."""
    result = np.zeros((*values.shape[:-2], *sides), values.dtype)
    kept = np.minimum(values.shape[-2:], sides)
    (rows, columns), (down, across) = (map(centre, x.shape[-2:], kept) for x in (result, values))
    result[..., rows, columns] = values[..., down, across]
    return result


def as_channels(values: Array) -> Array:
    """Complex numbers as a last axis of their two parts."""
    return np.ascontiguousarray(values, np.complex64)[..., None].view(np.float32)


def as_complex(channels: npt.ArrayLike) -> Array:
    return np.array(channels, np.float32, order="C").view(np.complex64)[..., 0]
