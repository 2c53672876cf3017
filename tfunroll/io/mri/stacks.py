"""Whether a stack of planes shows one slice through several coils, or several slices."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tfunroll.io.mri.domains import low_passed
from tfunroll.io.mri.fourier import to_images
from tfunroll.types import Array

PLANES = 4
"""How many neighbouring planes are compared."""
_RADIUS = 16


def role_of(kspace: Array) -> str | None:
    """Returns "coil", "slice" or None for centred (planes, rows, columns).

    Coils see the same detail under different shading, so a small convolution predicts one coil's
    k-space from the others', as in GRAPPA. Slices have different detail under the same shading.
    """
    top, left = (max(size // 2 - _RADIUS, 0) for size in kspace.shape[1:])
    centre = kspace[:, top : top + 2 * _RADIUS, left : left + 2 * _RADIUS].astype(np.complex128)
    norms = np.linalg.norm(centre, axis=(1, 2), keepdims=True)
    if not norms.all() or min(centre.shape[1:]) < 3:
        return None
    centre /= norms
    patches = sliding_window_view(centre, (3, 3), (1, 2)).reshape(len(centre), -1, 9)
    patches = patches[:, patches.all(axis=(0, 2))]
    if patches.shape[1] < 20 * len(patches):
        return None
    # Equal weights let fine detail count as much as the few large samples at the centre.
    patches /= np.linalg.norm(patches, axis=(0, 2), keepdims=True)
    by_scaling, by_convolution = _unexplained(patches[..., 4:5]), _unexplained(patches)
    if by_scaling < 1e-8:
        return None  # Copies of one plane could be either.
    shading, convolution_helps = _shading_difference(centre), by_convolution < 0.65 * by_scaling
    if convolution_helps and shading > 0.25 * by_convolution + 0.003:
        return "coil"
    if shading < 0.1 * by_convolution + 0.001 and (by_convolution > 0.04 or not convolution_helps):
        return "slice"
    return None


def _unexplained(patches: Array) -> float:
    """The share of a plane's energy that least squares cannot predict from the other planes."""
    shares = []
    for plane, target in enumerate(patches[..., patches.shape[-1] // 2]):
        sources = np.hstack(list(np.delete(patches, plane, 0)))
        residual = target - sources @ np.linalg.lstsq(sources, target)[0]
        freedom = 1 - sources.shape[1] / len(sources)
        shares.append((np.linalg.norm(residual) / np.linalg.norm(target)) ** 2 / freedom)
    return float(np.median(shares))


def _shading_difference(kspace: Array) -> float:
    """One minus the correlation of neighbouring planes' blurred magnitudes."""
    shading = np.abs(to_images(low_passed(kspace, 6))).reshape(len(kspace), -1)
    shading /= np.linalg.norm(shading, axis=1, keepdims=True)
    return float(1 - np.median(np.sum(shading[1:] * shading[:-1], axis=1)))
