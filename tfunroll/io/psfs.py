"""3-D point spread functions from arrays and files: computed ones, and beads as they were saved."""

from pathlib import Path

import numpy as np
import numpy.typing as npt
import scipy.ndimage

from tfunroll.errors import InputError
from tfunroll.io.images import read_image
from tfunroll.io.kernels import SMALLEST_PHOTOGRAPHED, checked_weights, with_unit_sum
from tfunroll.io.reporting import one_line_errors
from tfunroll.types import Array

MAX_VOXELS = 1 << 25
SIGNIFICANT = 3.5
"""In deviations of the noise."""

_CROSS = scipy.ndimage.generate_binary_structure(3, 1)


def read_psf(path: Path) -> Array:
    """From a (depth, rows, columns) .npy, or a stack of one channel."""
    pixels = None if path.suffix.lower() == ".npy" else read_image(path).pixels
    with one_line_errors(f"Cannot use {path}", "it is damaged or unsupported"):
        if pixels is None:
            return normalised_psf(np.lib.format.open_memmap(path, mode="r"))
        if not np.array_equal(pixels.min(-1), pixels.max(-1), equal_nan=True):
            raise InputError("the PSF must have one channel")
        return normalised_psf(pixels[..., 0] if len(pixels) > 1 else pixels[0, ..., 0])


def normalised_psf(psf: npt.ArrayLike, depth_axis: int = 0) -> Array:
    """(depth, rows, columns) in float32, with a sum of 1."""
    weights = np.moveaxis(checked_weights(psf, _check_shape), depth_axis, 0)
    if (
        min(weights.shape) > 2
        and weights.argmax() == 0
        and weights[-1, -1, -1] > weights[tuple(np.array(weights.shape) // 2)]
    ):
        weights = np.fft.fftshift(weights)  # It was saved with its centre first, for an FFT.
    cores = _cores(weights) if min(weights.shape[1:]) >= SMALLEST_PHOTOGRAPHED else []
    if cores and (ground := _ground(weights, cores[0][0])):
        if len(cores) > 1:
            raise InputError("the PSF shows more than one bead; crop it to one")
        weights = _bead(weights - ground[0], ground[1], cores[0])
    if -weights[weights < 0].sum() > 0.2 * weights[weights > 0].sum():
        raise InputError("the PSF has much negative light; give the bead's stack as it was saved")
    return with_unit_sum(np.maximum(weights, 0))


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 3 or 0 in shape:
        raise InputError(f"a volume's PSF must be 3-D, not of shape {shape}")
    if np.prod(shape) > MAX_VOXELS:
        raise InputError(f"the PSF is too large, with shape {shape}; crop it to one bead")


def _cores(psf: Array) -> list[tuple[int, ...]]:
    """The middle of each spot that is over half as bright as the brightest, largest first."""
    # A hot pixel may outshine the bead, but has no bright neighbours.
    capped = np.minimum(psf, scipy.ndimage.rank_filter(psf, -3, footprint=_CROSS))
    smooth = scipy.ndimage.gaussian_filter(capped, 0.7)
    excess = smooth - (smooth.max() + np.median(smooth)) / 2
    labels, count = scipy.ndimage.label(excess > 0)
    masses = np.bincount(labels.ravel(), excess.ravel(), count + 1)[1:]
    large = [at + 1 for at in np.argsort(-masses) if masses[at] > 0.2 * masses.max()]
    return [tuple(map(round, x)) for x in scipy.ndimage.center_of_mass(excess, labels, large)]


def _ground(psf: Array, focus: int) -> tuple[float, float] | None:
    """A camera's offset and noise, if there are any: from the rim of the planes near the focus,
    which no cone of blurred light reaches."""
    near = psf[max(focus - 2, 0) : focus + 3]
    rim = np.hstack([near[:, 0], near[:, :, -1], near[:, -1, ::-1], near[:, ::-1, 0]])
    rim = rim.clip(*np.quantile(rim, [0.005, 0.98]))
    # Unlike noise, a computed halo is alike from pixel to pixel, or on opposite sides.
    noise = (
        min(np.std(x) for x in (np.diff(rim), np.diff(rim, 2) / 3**0.5, near[:, 0] - near[:, -1]))
        / 2**0.5
    )
    level, height = rim.mean(), psf.max() - rim.mean()
    if rim.std() > 2 * noise + 0.1 * abs(level) or height < 0.02 or abs(level) + noise < 2e-4:
        return None
    if height < 8 * noise:
        raise InputError("no bead stands out from the noise of the PSF")
    return float(level), float(noise) + 1e-7


def _bead(light: Array, noise: float, peak: tuple[int, ...]) -> Array:
    """The light that belongs to the bead, centred on its `peak`.

    Out of focus, most of that is fainter than the noise. So what does not stand out is averaged
    over ever wider areas until it does.
    """
    bead, taken = np.zeros_like(light), np.zeros(light.shape, bool)
    for width in 0, 1, 2, 4, 8:
        share, total = (
            scipy.ndimage.gaussian_filter(x, (0, width, width), mode="constant")
            for x in (1.0 - taken, light * ~taken)
        )
        mean, count = total / (share + 1e-9), max(4 * np.pi * width**2, 1) * share
        stands_out = mean * np.sqrt(count) > SIGNIFICANT * noise
        labels, _ = scipy.ndimage.label(stands_out | taken, np.ones((3, 3, 3)))
        own = labels == (labels[peak] or -1)
        bead[own & ~taken] = mean[own & ~taken]
        taken |= own
        if not width:
            light = np.where(stands_out & ~own, 0, light)  # Hot pixels and specks.
    # Where the bead fell in the frame is chance, and would shift the result.
    radii = np.abs(np.argwhere(taken) - peak).max(axis=0, initial=0)
    padded = np.pad(bead, [(radius, radius) for radius in radii])
    return padded[tuple(slice(at, at + 2 * r + 1) for at, r in zip(peak, radii, strict=True))]
