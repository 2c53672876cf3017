"""Blur kernels from arrays and files, checked and normalised."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import numpy.typing as npt

from tfunroll.errors import InputError
from tfunroll.io.images import read_image, write_image
from tfunroll.io.picture import Picture
from tfunroll.io.reporting import one_line_errors
from tfunroll.io.tables import TABLE_SUFFIXES, read_table
from tfunroll.types import Array

MAX_SIDE = 512
SMALLEST_PHOTOGRAPHED = 11
MAX_BYTES = 16 << 20


def normalised_kernel(kernel: npt.ArrayLike) -> Array:
    """float32, with a sum of 1."""
    return with_unit_sum(_without_background(checked_weights(kernel, _check_shape)))


def checked_weights(kernel: npt.ArrayLike, check_shape: Callable[[tuple[int, ...]], None]) -> Array:
    """float64, with a largest magnitude of 1."""
    try:
        array = np.asarray(kernel)
    except ValueError:
        raise InputError("the kernel's rows differ in length") from None
    check_shape(array.shape)
    if array.dtype.kind not in "biuf":
        raise InputError(f"the kernel must hold real numbers, not {array.dtype}")
    array = array.astype(np.float64)
    if not np.isfinite(array).all():
        raise InputError("the kernel has NaN or infinite values")
    if not array.any():
        raise InputError("the kernel is empty: it is all zero")
    return array / np.abs(array).max()


def with_unit_sum(array: Array) -> Array:
    if array.sum() <= 1e-3 * np.abs(array).sum():
        raise InputError("the kernel sums to zero or less, so it is not a blur")
    return (array / array.sum()).astype(np.float32)


def _without_background(psf: Array) -> Array:
    """A photographed point stands on a level ground with white noise, which is not its light."""
    if min(psf.shape) < SMALLEST_PHOTOGRAPHED:
        return psf
    import scipy.ndimage

    edge = np.r_[psf[0, :-1], psf[:-1, -1], psf[-1, :0:-1], psf[:0:-1, 0]]
    edge = edge.clip(*np.quantile(edge, [0.02, 0.95]))
    level = edge.mean()
    # Unlike noise, a kernel's own halo is alike from pixel to pixel, or on opposite sides.
    noise = min(np.std(edge - np.roll(edge, lag)) for lag in (1, len(edge) // 2)) / 2**0.5
    is_level = edge.std() <= 1.6 * noise + 1e-9 and np.mean(edge != 0) > 0.2
    if not is_level or psf.max() - level <= 10 * noise + 0.02 or abs(level) + noise < 1e-5:
        return psf
    light = psf - level
    labels, _ = scipy.ndimage.label(scipy.ndimage.uniform_filter(light, 3) > noise + 1e-9)
    masses = np.bincount(labels.ravel(), light.ravel())[1:]
    if not masses.size:
        return psf
    light = np.r_[False, masses > 0.05 * masses.max()][labels] * np.maximum(light, 0)
    # Where the point fell in the frame is chance, and would shift the result.
    offset = np.rint(scipy.ndimage.center_of_mass(light)).astype(int) - np.array(psf.shape) // 2
    return np.pad(light, [(max(-2 * at, 0), max(2 * at, 0)) for at in offset])


def read_kernel(path: Path) -> Array:
    """From .npy, a MATLAB file with one matrix, a table of numbers, or a grey image."""
    suffix = path.suffix.lower()
    image = None if suffix in (".npy", ".mat", *TABLE_SUFFIXES) else _read_picture(path)
    with one_line_errors(f"Cannot use {path}", "it is damaged or unsupported"):
        if image is not None:
            return normalised_kernel(image)
        if suffix == ".npy":
            # Mapping the file gives the shape before any data is read, and can never unpickle.
            return normalised_kernel(np.lib.format.open_memmap(path, mode="r"))
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"it is too large for a kernel, at over {MAX_BYTES >> 20} MB")
        return normalised_kernel(_read_matlab(path) if suffix == ".mat" else read_table(path))


def write_kernel(path: Path, kernels: Array) -> None:
    """One kernel or a stack of them: floats, or a 16-bit PNG whose brightest entry is white."""
    pages = kernels.reshape(-1, *kernels.shape[-2:], 1)
    if path.suffix.lower() == ".png":
        pages = np.rint(65535 * pages.clip(0) / pages.max()).astype(np.uint16)
    write_image(path, Picture(pages))


def _check_shape(shape: tuple[int, ...]) -> None:
    if 0 in shape:
        raise InputError("the kernel is empty")
    if len(shape) != 2:
        raise InputError(f"the kernel must be 2-D, not {len(shape)}-D with shape {shape}")
    if max(shape) > MAX_SIDE:
        raise InputError(
            f"the kernel is too large: {shape[0]}x{shape[1]}, beyond {MAX_SIDE}x{MAX_SIDE}"
        )


def _read_picture(path: Path) -> Array:
    picture = read_image(path)
    if picture.alpha is not None and np.ptp(picture.alpha):
        raise InputError(f"Cannot use {path}: it is partly transparent; save it as white on black")
    pixels = picture.pixels
    if np.array_equal(pixels.min(-1), pixels.max(-1), equal_nan=True):
        pixels = pixels[..., 0]
    return pixels[0] if len(pixels) == 1 else pixels


def _read_matlab(path: Path) -> Array:
    import scipy.io

    matrices = {name: shape for name, shape, _ in scipy.io.whosmat(path) if max(shape) > 1}
    if len(matrices) != 1:
        raise InputError(f"expected one matrix, and it has {', '.join(matrices) or 'none'}")
    ((name, shape),) = matrices.items()
    _check_shape(shape)
    return scipy.io.loadmat(path, variable_names=[name])[name]
