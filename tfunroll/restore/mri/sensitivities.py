"""Coil sensitivities from the centre of k-space, by ESPIRiT (Uecker et al. 2014)."""

import functools
import math

import numpy as np
import scipy.fft
import scipy.linalg
import scipy.ndimage
from numpy.lib.stride_tricks import sliding_window_view

from tfunroll.errors import InputError
from tfunroll.io.mri import to_images
from tfunroll.restore.mri.slices import resized
from tfunroll.types import Array

CALIBRATION = 24, 24
KERNEL = 6
GRID = 48, 48
"""Sensitivities are smooth, so they are found on a coarse grid and interpolated."""
THRESHOLD = 0.035
"""Singular values below this share of the largest belong to the null space."""
SECOND_SET = 0.8, 0.95
"""Between these eigenvalues, the second set of maps fades in."""
FAINTEST_FOLD = 0.03
"""A second set doubles the network's work, so it must see this share of the first's peak."""
MOST_COILS = 16
"""More are compressed to this many."""


def estimate_sensitivities(kspace: Array, mask: Array) -> Array:
    """(coils, rows, columns), with a sum of squares of 1.

    Their phase is relative to the combination of coils that holds the most signal, so the image
    gets the phase that this virtual coil sees.
    """
    return espirit(kspace, mask, kspace.shape[1:], most_sets=1)[0]


def espirit(
    kspace: Array, mask: Array, sides: tuple[int, ...], sigma: float = 0.0, most_sets: int = 2
) -> Array:
    """(sets, coils, *sides), orthogonal in each pixel, from k-space with white noise of `sigma`.

    The first set has a sum of squares of 1. There is a second if the object folds over, as two
    places then share a pixel; it is zero wherever they do not.
    """
    mask = resized(mask, CALIBRATION)
    centre = resized(kspace, CALIBRATION) * mask
    scale = np.abs(centre).max() or 1
    basis = virtual_coils(centre / scale)[:, :MOST_COILS]
    centre = mixed(basis.conj().T, centre / scale)
    values, vectors = np.linalg.eigh(_pixel_matrices(_kernels(centre, mask, sigma / scale)))
    vectors = np.transpose(vectors[..., ::-1][..., :most_sets], (3, 2, 0, 1))
    first = regridded(_aligned(vectors[0], vectors[0, 0]), sides)
    if len(vectors) > 1:
        low, high = SECOND_SET
        presence = np.clip((values[..., -2] - low) / (high - low), 0, 1)
        seen = np.abs(np.sum(vectors.conj() * blurred_images(centre), axis=1))
        if np.max(presence * seen[1]) > FAINTEST_FOLD * seen[0].max():
            return np.array([mixed(basis, maps) for maps in _two_sets(vectors, presence, first)])
    return mixed(basis, first)[None]


def blurred_images(kspace: Array) -> Array:
    """The coils' images on `GRID`, from the calibration region alone, tapered against ringing."""
    down, across = (np.sin(np.pi * (np.arange(side) + 1) / (side + 2)) for side in CALIBRATION)
    return to_images(
        resized(resized(kspace, CALIBRATION) * np.float32(np.outer(down, across)), GRID)
    )


def mixed(matrix: Array, coils: Array) -> Array:
    """Linear combinations of the coils, which are the first axis."""
    return np.tensordot(matrix, coils, 1)


def virtual_coils(values: Array) -> Array:
    """Orthonormal combinations of the coils, as columns, with those of the most signal first."""
    flat = values.reshape(len(values), -1).astype(complex)
    basis = np.linalg.eigh(flat @ flat.conj().T)[1][:, ::-1]
    leading = basis[np.abs(basis[:, 0]).argmax(), 0]
    return np.asarray(basis * np.abs(leading) / leading, np.complex64)


def regridded(maps: Array, sides: tuple[int, ...]) -> Array:
    """Normalised sensitivities on another grid over the same field of view."""
    return _normalised(interpolated(maps.astype(np.complex64), sides))


def interpolated(values: Array, sides: tuple[int, ...]) -> Array:
    """The last two axes on another grid over the same field of view, by cubic splines."""
    down, across = map(_splines, values.shape[-2:], sides)
    return down.T @ (values @ across)


def _kernels(centre: Array, mask: Array, sigma: float) -> Array:
    """(count, coils, side, side): a basis of the patches that the k-space can hold."""
    widest = next((n for n in range(2 * KERNEL, 5, -1) if resized(mask, (n, n)).all()), None)
    if widest is None:
        raise InputError(
            "the k-space has no fully sampled 6x6 centre to estimate coil sensitivities from; "
            "give them or a calibration scan, or check that it is centred"
        )
    window = widest // 2, widest // 2
    complete = sliding_window_view(mask, window).all(axis=(2, 3))
    patches = np.moveaxis(sliding_window_view(centre, window, (1, 2))[:, complete], 0, -3)
    matrix = patches.reshape(len(patches), -1)
    powers, basis = scipy.linalg.eigh(matrix.T @ matrix.conj(), driver="evd", check_finite=False)
    # Noise alone would reach Marchenko and Pastur's edge.
    edge = 1.1 * sigma * sum(map(math.sqrt, matrix.shape))
    kept = powers >= min(max(THRESHOLD**2 * powers[-1], edge**2), 0.01 * powers[-1])
    return basis[:, kept].T.reshape(-1, *patches.shape[1:])


def _pixel_matrices(kernels: Array) -> Array:
    """(*GRID, coils, coils). Its eigenvectors of eigenvalue 1 are the sensitivities."""
    side = kernels.shape[-1]
    # The products have only 2·side − 1 frequencies each way, so a small grid determines them.
    spectra = scipy.fft.ifft2(kernels, (2 * side - 1,) * 2, norm="forward").transpose(2, 3, 1, 0)
    products = spectra @ spectra.conj().swapaxes(-1, -2) / side**2
    lags = np.fft.fftshift(scipy.fft.fft2(products, axes=(0, 1), norm="forward"), (0, 1))
    down, across = (
        np.exp(2j * np.pi * np.outer(np.arange(n) - n // 2, np.arange(1 - side, side)) / n)
        for n in GRID
    )
    return np.einsum(
        "ik,jl,klab->ijab", *np.array([down, across], np.complex64), lags, optimize=True
    )


def _two_sets(vectors: Array, presence: Array, first: Array) -> tuple[Array, Array]:
    """On the grid of `first`, which is the first of the eigenvectors as interpolated."""
    sides = first.shape[1:]
    reference = mixed(virtual_coils(vectors[1] * presence)[:, 0].conj(), vectors[1])
    second = regridded(_aligned(vectors[1], reference), sides)
    # Where the two eigenvalues meet, the vectors turn abruptly, but their span stays smooth.
    span = (
        interpolated(np.einsum("sij,sbij->bij", row, vectors.conj()), sides)
        for row in vectors.swapaxes(0, 1)
    )
    first, second = np.swapaxes([np.sum(row * [first, second], axis=1) for row in span], 0, 1)
    first = _normalised(first)
    second = _normalised(second - first * np.sum(first.conj() * second, axis=0))
    return first, second * np.clip(interpolated(presence, sides), 0, 1)


def _aligned(maps: Array, reference: Array) -> Array:
    return maps * np.exp(-1j * np.angle(reference))


def _normalised(maps: Array) -> Array:
    return maps / np.maximum(np.linalg.norm(maps, axis=0), 1e-12)


@functools.lru_cache(maxsize=16)
def _splines(old: int, new: int) -> Array:
    positions = (np.arange(new) - new // 2) * old / new + old // 2
    basis = np.eye(old, dtype=np.float32)
    weights = np.array(
        [scipy.ndimage.map_coordinates(x, [positions], mode="grid-wrap") for x in basis]
    )
    # The tails would be denormal numbers, which are slow.
    return weights * (np.abs(weights) > 1e-7)
