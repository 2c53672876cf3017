"""What a scanner adds to anatomy: phase, coil sensitivities and noise. Arrays are complex64."""

import numpy as np
import scipy.ndimage
import scipy.special

from tfunroll.types import Array

ROUGH_SHARE = 0.35


def complex_noise(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """White, with E|v|² = 1."""
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0] / 2**0.5


def smooth_field(shape: tuple[int, ...], wavelength: float, rng: np.random.Generator) -> Array:
    """A complex random field of unit power, whose waves are about `wavelength` pixels long."""
    down, across = (
        np.exp(2j * np.pi * np.outer(np.arange(side), rng.normal(size=12) / wavelength)).astype("F")
        for side in shape
    )
    return (down @ complex_noise((12, 12), rng) @ across.T / 12).astype(np.complex64)


def random_phase(magnitude: Array, rng: np.random.Generator) -> Array:
    """Unit numbers: an echo's offset, field inhomogeneity, and shifts that follow the tissue."""
    shape, spread = magnitude.shape, rng.exponential
    tissue = np.sin(rng.uniform(2, 8) * magnitude / (magnitude.max() or 1))
    angle = (
        rng.uniform(0, 2 * np.pi)
        + spread(2.5) * smooth_field(shape, 600, rng).real
        + spread(0.4) * smooth_field(shape, 130, rng).real
        + spread(0.06) * smooth_field(shape, 30, rng).real
        + spread(0.15) * tissue * smooth_field(shape, 300, rng).real
    )
    if rng.random() < ROUGH_SHARE:
        angle += _rough_phase(magnitude / (magnitude.max() or 1), rng)
    angle = angle.astype(np.float32)
    return np.cos(angle) + 1j * np.sin(angle)


def _rough_phase(magnitude: Array, rng: np.random.Generator) -> Array:
    """A gradient echo in the body: fat beside water, flow, wraps near air, and signal voids."""
    shape, spread = magnitude.shape, rng.exponential
    tissue = scipy.ndimage.gaussian_filter(magnitude, rng.uniform(0.3, 1.5))
    tissue = tissue + 0.15 * smooth_field(shape, 120, rng).real
    fat, vessels = (
        scipy.special.expit(rng.uniform(15, 80) * (x - np.quantile(x[::4, ::4], rng.uniform(*at))))
        for x, at in (
            (tissue, (0.5, 0.95)),
            (tissue * smooth_field(shape, 50, rng).real, (0.95, 1)),
        )
    )
    near_air = scipy.ndimage.gaussian_filter(tissue.clip(0, 0.3), rng.uniform(2, 6))
    return (
        rng.uniform(-np.pi, np.pi) * fat * (rng.random() < 0.7)
        + rng.normal(0, 1.2) * vessels
        + spread(2.0) * smooth_field(shape, rng.uniform(60, 250), rng).real
        + spread(5.0) * near_air * smooth_field(shape, 150, rng).real
        + spread(0.15) * smooth_field(shape, 8, rng).real / (1 + 20 * magnitude) * 4
    )


def random_coils(count: int, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """(count, rows, columns): loops around the field of view, with a sum of squares of 1."""
    down, across = (np.linspace(-1, 1, side, dtype=np.float32) for side in shape)
    angles = 2 * np.pi * (rng.random() + (np.arange(count) + rng.normal(0, 0.15, count)) / count)
    loops = rng.uniform(1.1, 1.5, count) * np.exp(1j * angles)
    offsets = across + 1j * down[:, None] - loops.astype(np.complex64)[:, None, None]
    distance = np.abs(offsets) + np.float32(0.2)
    maps = offsets.conj() / distance ** np.float32(rng.uniform(2, 3.5))
    maps *= [1 + 0.3 * smooth_field(shape, 2 * max(shape), rng) for _ in range(count)]
    return maps / np.linalg.norm(maps, axis=0)
