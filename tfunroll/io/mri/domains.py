"""What the values say about their domain and centring. Planes are (count, rows, columns)."""

import numpy as np

from tfunroll.io.mri.fourier import to_images
from tfunroll.io.mri.scan import finite
from tfunroll.types import Array

AIR = 0.08
"""Lines with less than this share of other lines' energy pass outside the body."""


def normalised(values: Array) -> Array:
    """complex64 with a peak of 1, so that squares neither overflow nor vanish."""
    values = finite(values.astype(np.result_type(values, np.complex64)))
    return (values / (np.abs(values).max() or 1)).astype(np.complex64)


def energy_along(values: Array, axis: int) -> Array:
    lines = np.moveaxis(np.abs(values) ** 2, axis, 0)
    return lines.reshape(len(lines), -1).sum(1, dtype=np.float64)


def domain_along(values: Array, axis: int) -> str | None:
    """Energy is concentrated in k-space and spread out in images, along each axis by itself."""
    if not values.any():
        return None
    stored = _width(energy_along(values, axis))
    transformed = _width(energy_along(to_images(values, (axis,)), axis))
    if stored < min(transformed / 1.5, 0.35):
        return "kspace"
    return "image" if transformed < min(stored / 1.5, 0.35) else None


def centring_along(kspace: Array, axis: int) -> str | None:
    energy = energy_along(kspace, axis)
    size, peak = len(energy), int(energy.argmax())
    if not energy.any() or energy[peak] < 2 * np.median(energy[energy > 0]):
        return None
    reach = max(size // 10, 1)
    if abs(peak - size // 2) <= reach:
        return "centred"
    return "corner" if min(peak, size - peak) <= reach else None


def is_encoded(values: Array, axis: int) -> bool:
    """Whether energy falls off on both sides of a peak, as it does along an axis of k-space.

    Compressed coils fall off too, but on one side only.
    """
    energy = energy_along(values, axis)
    size = len(energy)
    energy = np.roll(energy, -energy.argmax())
    far = energy[size // 4 + 1 : size - size // 4]
    if size < 4 or far.mean() >= 0.05 * energy[0]:
        return False
    weaker, stronger = sorted(energy[[1, -1]] + 1e-4 * energy[0])
    spread = _width(energy_along(to_images(values, (axis,)), axis))
    return bool(stronger < 20 * weaker and spread > 1.5 * _width(energy))


def has_air(images: Array, axis: int) -> bool:
    energy = energy_along(images, axis)
    return bool(energy.min() < AIR * energy.max())


def image_origins(kspace: Array) -> list[str]:
    """For rows and columns, "corner" if centred k-space gives an image with its halves swapped."""
    blurred, sharp = (
        np.linalg.norm(to_images(each), axis=0) for each in (low_passed(kspace, 12), kspace)
    )
    votes = [_origin_by_air(blurred, axis) or _origin_by_seam(sharp, axis) for axis in (0, 1)]
    return [vote or other or "centred" for vote, other in zip(votes, votes[::-1], strict=True)]


def low_passed(kspace: Array, radius: int) -> Array:
    """Scans sample the centre densely, so what is left has little aliasing."""
    rows, columns = (
        np.cos(np.pi / 2 * np.minimum(np.abs(np.arange(size) - size // 2) / radius, 1)) ** 2
        for size in kspace.shape[-2:]
    )
    return kspace * np.outer(rows, columns).astype(np.float32)


def _width(energy: Array) -> float:
    """The share of the axis that a flat profile of the same concentration would fill."""
    return energy.sum() ** 2 / np.sum(energy**2) / len(energy)


def _origin_by_air(image: Array, axis: int) -> str | None:
    energy = energy_along(image, axis)
    edge, middle = energy[[0, len(energy) // 2]] + 0.01 * energy.max()
    return "corner" if middle < AIR * edge else "centred" if edge < middle / 2 else None


def _origin_by_seam(image: Array, axis: int) -> str | None:
    """A simulation from a picture that fills its frame has a jump where opposite borders meet."""
    jumps = energy_along(image - np.roll(image, 1, axis), axis)
    if jumps.max() < 5 * np.median(jumps):
        return None
    return {0: "centred", len(jumps) // 2: "corner"}.get(int(jumps.argmax()))
