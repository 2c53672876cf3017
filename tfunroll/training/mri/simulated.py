"""Examples from fully sampled slices, by simulating a scanner."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import scipy.fft
import scipy.ndimage

from tfunroll.errors import InputError
from tfunroll.io.mri import to_images, to_kspace
from tfunroll.restore.mri.slices import Slice, resized
from tfunroll.simulate.masks import MASKS, Sides, as_mask, partial_fourier, regular_lines
from tfunroll.simulate.scanner import complex_noise, random_coils, random_phase, smooth_field
from tfunroll.types import Array

KINDS = {
    "radial": (0.4, 0.21),
    "variable-density": (0.1, 0.2),
    "poisson": (0.15, 0.2),
    "random-lines": (0.22, 0.28),
    "equispaced-lines": (0.13, 0.28),
}
"""How often each kind of mask is drawn, and its typical rate."""
MASK_COUNT = 400
COILS = 6
COIL_COUNT = 60
MULTI_COIL_SHARE = 0.35
MULTI_COIL_SIDE = 160
IDEAL_SHARE = 0.6
"""Of one-coil examples, those that get neither phase nor noise beyond their own."""


def as_image(stored: Slice) -> Array:
    """One complex image with a peak of 1."""
    if not stored.is_full:
        raise InputError("its k-space is undersampled; train on it with --loss ssdu")
    coils = stored.cropped(to_images(stored.kspace))
    image = coils[0]
    if len(coils) > 1:
        # Each coil's smooth phase goes, and the image's own fine phase stays.
        matched = coils * scipy.ndimage.gaussian_filter(coils, (0, 6, 6)).conj()
        image = np.linalg.norm(coils, axis=0) * np.exp(1j * np.angle(matched.sum(axis=0)))
    return (image / np.abs(image).max()).astype(np.complex64)


@dataclass(frozen=True)
class SimulatedScans:
    """Measures images. None leaves a setting to chance."""

    sides: Sides
    mask: str | None
    sigma: float | None
    """On a scale on which the image's peak is 255."""
    coils: int | None
    augment: bool

    def batch(self, images: list[Array], rng: np.random.Generator) -> dict[str, Array]:
        coils = self.coils or (COILS if rng.random() < MULTI_COIL_SHARE else 1)
        scanner = self
        if coils > 1 and self.mask is None and self.augment:
            # Coils multiply the work, and larger patches would teach little more about them.
            rows, columns = (min(side, MULTI_COIL_SIDE) for side in self.sides)
            scanner = replace(self, sides=(rows, columns))
        return stacked([scanner._example(image, coils, rng) for image in images])

    def _example(self, image: Array, coils: int, rng: np.random.Generator) -> dict[str, Array]:
        ideal = not self.augment or (coils == 1 and rng.random() < IDEAL_SHARE)
        clean = self._patch(image, rng) if self.augment else resized(image, self.sides)
        if not ideal:
            clean = clean * random_phase(np.abs(clean), rng)
        sigma = self.sigma
        if sigma is None:
            sigma = 0 if ideal else min(3 * np.exp(rng.normal()), 40)
        maps = np.ones((1, *clean.shape), np.complex64)
        if coils > 1:
            maps = _coils(coils, self.sides, rng.integers(COIL_COUNT))
        mask = _mask(self.mask, self.sides, rng.integers(MASK_COUNT), self.augment)
        if self.mask is None and not ideal:
            mask = self._as_scanned(mask, coils, rng)
        kspace = to_kspace(maps * clean)
        kspace[:, mask] += np.float32(sigma / 255) * complex_noise((coils, mask.sum()), rng)
        if coils > 1 and self.augment and rng.random() < 0.5:
            # Sensitivities are estimated, and so a little off.
            errors = np.array([smooth_field(self.sides, 50, rng) for _ in maps])
            maps = maps + np.float32(rng.uniform(0, 0.03) / coils**0.5) * errors
            maps /= np.linalg.norm(maps, axis=0)
        example = {"kspace": mask * kspace, "mask": mask, "sensitivities": maps, "clean": clean}
        return example | {"sigma": np.array(sigma / 255)}

    def _as_scanned(self, mask: Array, coils: int, rng: np.random.Generator) -> Array:
        """What scanners do, beside the masks of compressed sensing."""
        if coils > 1 and rng.random() < 0.4:
            mask = _perhaps_transposed(regular_lines(self.sides, rng.uniform(0.24, 0.65), rng), rng)
        elif coils > 1 and rng.random() < 0.5:
            mask = _mask(None, self.sides, rng.integers(MASK_COUNT // 4), True, sparser=0.6)
        elif rng.random() < 0.12:
            mask = np.ones_like(mask)
        partial = rng.random() < (0.7 if mask.all() else 0.12)
        return mask & partial_fourier(self.sides, rng) if partial else mask

    def _patch(self, image: Array, rng: np.random.Generator) -> Array:
        """Flipped, turned, and at times of another resolution or contrast."""
        if rng.random() < 0.3:
            turned = _rotated(image, rng.uniform(-45, 45))
            real = np.abs(image.imag).max() < 1e-4
            image = np.abs(turned).astype(np.complex64) if real else turned
        if rng.random() < 0.35:
            # A smaller or a zero-padded acquisition, ringing included.
            zoom = rng.uniform(0.65, 1.35)
            sides = round(len(image) * zoom), round(image.shape[1] * zoom)
            image = to_images(resized(to_kspace(image), sides)) * np.float32(zoom)
        # The centre of a patch falls on tissue, where the error is.
        weights = np.sqrt(np.abs(image[::4, ::4]), dtype=float)
        middle = np.unravel_index(
            rng.choice(weights.size, p=weights.ravel() / weights.sum()), weights.shape
        )
        rows, columns = (
            slice(start := np.clip(4 * at - side // 2, 0, max(length - side, 0)), start + side)
            for at, side, length in zip(middle, self.sides, image.shape, strict=True)
        )
        patch = resized(image[rows, columns], self.sides)
        if rng.random() < 0.4:
            patch = patch * (np.abs(patch) + np.float32(0.05)) ** np.float32(rng.uniform(-0.4, 0.6))
        patch = patch[:: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
        return _perhaps_transposed(patch, rng)


def _rotated(image: Array, degrees: float) -> Array:
    """By three shears, each a ramp of phase, which keep every frequency."""
    down, across = (np.arange(side, dtype=np.float32) - side // 2 for side in image.shape)
    turn = np.radians(degrees)
    for axis, slope in ((1, -np.tan(turn / 2)), (0, np.sin(turn)), (1, -np.tan(turn / 2))):
        cycles = np.fft.fftfreq(image.shape[axis]).astype(np.float32)
        ramp = np.outer(down, cycles) if axis else np.outer(cycles, across)
        ramp *= np.float32(2 * np.pi * slope)
        spectrum = scipy.fft.fft(image, axis=axis) * (np.cos(ramp) + 1j * np.sin(ramp))
        image = scipy.fft.ifft(spectrum, axis=axis)
    return image


def stacked(examples: list[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.stack([each[name] for each in examples]) for name in examples[0]}


def _perhaps_transposed(values: Array, rng: np.random.Generator) -> Array:
    return values.T if rng.random() < 0.5 and len(values) == values.shape[1] else values


@functools.lru_cache(maxsize=COIL_COUNT)
def _coils(count: int, sides: Sides, seed: int) -> Array:
    return random_coils(count, sides, np.random.default_rng(seed)).astype(np.complex64)


@functools.lru_cache(maxsize=3 * MASK_COUNT)
def _mask(
    description: str | None, sides: Sides, seed: int, vary: bool, sparser: float = 1
) -> Array:
    rng = np.random.default_rng(seed if vary else 0)
    if description:
        return as_mask(description, sides, rng)
    kind = rng.choice(list(KINDS), p=[share for share, _ in KINDS.values()])
    rate = np.clip(sparser * KINDS[kind][1] * np.exp(0.2 * rng.standard_t(3)), 0.07, 0.8)
    return _perhaps_transposed(MASKS[kind](sides, rate, rng), rng)
