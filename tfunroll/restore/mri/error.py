"""The error of an MR image, from held-out samples and a rehearsal of the scan.

Held-out samples tell how much unpredictable signal each ring of k-space holds. That is not yet the
image's error: they are harder to predict than the missing ones beside them, and combining the coils
drops most of their noise. So the scan is repeated on a made-up truth with such signal in it, where
the error is known, and that is scaled by how the two scans' held-out errors compare.
"""

import math

import numpy as np
import scipy.ndimage

from tfunroll.io.mri import to_images, to_kspace
from tfunroll.restore.mri.completion import Completion
from tfunroll.restore.mri.held_out import RINGS, Split
from tfunroll.restore.mri.samplings import Cartesian, grid_radii
from tfunroll.restore.mri.solvers import Solver
from tfunroll.risk.kspace import ImageError
from tfunroll.risk.report import Refusal
from tfunroll.simulate.scanner import complex_noise
from tfunroll.types import Array

TOO_FEW = "too few readouts lie outside the fully sampled centre to hold some out"
ONE_SIDED = (
    "much of what is missing lies beyond the last measured line, as in partial Fourier, where "
    "no held-out sample can speak for it"
)


def image_error(
    completion: Completion, solver: Solver, samples: Array, kept: float
) -> ImageError | Refusal:
    """Against full sampling, with the share of its noise that the result `kept`."""
    encoding, sampling = completion.encoding, completion.encoding.sampling
    split = Split(sampling)
    if not split.suffices:
        return Refusal(TOO_FEW)
    # The truth builds on these images, to which the held samples are as new as the missing ones.
    images, misses = split.predict(solver, encoding, samples)
    counts = np.bincount(split.rings)
    rings = np.flatnonzero(counts)
    powers = np.bincount(split.rings, misses)[rings] / counts[rings]
    # No prediction beats the noise, which bounds a σ that was taken too high.
    floor = powers[counts[rings] >= counts.max() / 4].min() / len(samples)
    sigma = min(completion.sigma, math.sqrt(floor))
    radii = grid_radii(sampling.shape)
    reached = ~completion.padding
    if not isinstance(sampling, Cartesian):
        reached = radii <= sampling.radii.max()
    signal = np.maximum(powers - len(samples) * sigma**2, 0.02 * powers)
    spectrum = np.interp(radii * 2 * RINGS - 0.5, rings, signal) * reached
    if isinstance(sampling, Cartesian) and _is_one_sided(sampling.mask, spectrum):
        return Refusal(ONE_SIDED)

    rng = np.random.default_rng(0x5EED)
    staying = kept * sigma * sampling.noise_gain
    measured = images + encoding.gridded(samples - encoding.forward(images))
    truth = encoding.spread(images + _texture(measured, spectrum, rng))
    truth += staying * to_images(reached * complex_noise(truth.shape, rng))
    rehearsed = sampling.forward(truth)
    rehearsed += math.sqrt(max(sigma**2 - staying**2, 0)) * complex_noise(samples.shape, rng)
    result = completion.coil_images(solver, rehearsed)[0]
    difference = completion.combined(result) - completion.combined(truth)
    again = split.predict(solver, encoding, rehearsed)[1]
    return ImageError(np.abs(difference).astype(float) ** 2, *map(split.carried, (misses, again)))


def _is_one_sided(mask: Array, spectrum: Array) -> bool:
    rows, columns = (
        np.maximum.accumulate(line) & np.maximum.accumulate(np.flip(line))[::-1]
        for line in (mask.any(axis=1), mask.any(axis=0))
    )
    return bool(spectrum[~np.outer(rows, columns)].sum() > spectrum[~mask].sum() / 3)


def _texture(images: Array, spectrum: Array, rng: np.random.Generator) -> Array:
    """Random detail of this power spectrum, lying where the images' does, and as nearly real."""
    phase = np.exp(1j * np.angle(scipy.ndimage.gaussian_filter(images, (0, 3, 3))))
    sharpening = np.minimum(grid_radii(spectrum.shape) / 0.25, 1) ** 2
    detail = to_images(to_kspace(images) * sharpening) * phase.conj()
    local = scipy.ndimage.gaussian_filter(np.abs(detail) ** 2, (0, 2, 2))
    envelope = np.sqrt(local / (np.mean(np.sum(local, axis=0)) or 1))
    imaginary = min(np.sum(detail.imag**2) / (local.sum() or 1), 0.5)
    field = to_images(np.sqrt(2 * spectrum) * complex_noise(images.shape, rng))
    field = math.sqrt(1 - imaginary) * field.real + 1j * math.sqrt(imaginary) * field.imag
    return (envelope * phase * field).astype(np.complex64)
