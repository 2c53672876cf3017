"""What the values say about their domain and centring. Planes are (count, rows, columns)."""

import numpy as np

from tfunroll.io.mri.fourier import to_images
from tfunroll.io.mri.scan import finite
from tfunroll.types import Array

AIR = 0.08
"""Lines with less than this share of the peak's energy pass outside the body."""
_NEARBY = np.array([-3, -2, 2, 3])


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


def partial_along(kspace: Array, axis: int) -> tuple[int, int] | None:
    """Of partial Fourier that is stored without its zeros: the echo, and the whole size."""
    energy = energy_along(kspace, axis)
    size, echo, sampled = len(energy), int(energy.argmax()), np.flatnonzero(energy)
    if abs(echo - size // 2) <= max(size / 20, 4) or min(echo, size - 1 - echo) < 4:
        return None
    if energy[echo] <= 10 * energy[size // 2 - 2 : size // 2 + 3].max():
        return None
    # K-space that is only shifted round grows again towards the far end.
    outwards = energy[echo:] if echo < size // 2 else energy[echo::-1]
    outwards = outwards[outwards > 0]
    levels = [part.mean() for part in np.array_split(outwards, min(len(outwards), 6))]
    if len(levels) < 6 or levels[-1] > 1.25 * min(levels):
        return None
    return echo, max(2 * int(max(echo - sampled[0], sampled[-1] + 1 - echo)), size)


def is_encoded(values: Array, axis: int, anywhere: bool) -> bool:
    """Whether energy falls off on both sides of a peak, as it does along an axis of k-space.

    The peak is in the middle or at the start, unless it may be `anywhere`. Compressed coils fall
    off from the start too, but on one side only.
    """
    energy = energy_along(values, axis)
    size, peak = len(energy), int(energy.argmax())
    if size < 4 or not (anywhere or peak in (0, size // 2)):
        return False
    energy = np.roll(energy, -peak)
    if energy[size // 4 + 1 : size - size // 4].mean() >= 0.05 * energy[0]:
        return False
    weaker, stronger = sorted(energy[[1, -1]] + 1e-4 * energy[0])
    spread = _width(energy_along(to_images(values, (axis,)), axis))
    return bool(stronger < 20 * weaker and spread > 1.5 * _width(energy))


def has_air(images: Array, axis: int) -> bool:
    energy = energy_along(images, axis)
    return bool(energy.min() < AIR * energy.max())


def swapped_axes(kspace: Array, axes: tuple[int, ...], evidence: float) -> tuple[int, ...]:
    """Those of `axes` along which centred k-space gives an image with its halves swapped.

    `evidence` is the score that it takes, over all axes, since a transform treats them alike.
    """
    if not kspace.any():
        return ()
    blurred, sharp = (
        np.linalg.norm(to_images(each), axis=0) for each in (low_passed(kspace, 12), kspace)
    )
    scores = [_air_score(blurred, axis) + _seam_score(sharp, axis) for axis in axes]
    if min(scores) < -3:
        return tuple(axis for axis, score in zip(axes, scores, strict=True) if score > 4)
    return axes if sum(scores) > evidence else ()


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


def _air_score(image: Array, axis: int) -> float:
    """A body is brighter in the middle of its image than at the edge, which scores below 0."""
    energy = energy_along(image, axis)
    edge, middle = energy[[0, len(energy) // 2]] + 0.01 * energy.max()
    return np.log2(edge / middle) if middle else 0


def _seam_score(image: Array, axis: int) -> float:
    """A picture that fills its frame jumps where its borders meet; at the edge scores below 0."""
    jumps = energy_along(image - np.roll(image, 1, axis), axis)
    jumps += 0.2 * np.median(jumps) + 1e-12
    edge, middle = (
        np.clip(np.log2(jumps[at] / jumps.take(at + _NEARBY, mode="wrap").mean()) - 1.5, 0, 2)
        for at in (0, len(jumps) // 2)
    )
    return 2 * (middle - edge)
