"""Blurred and shrunk pictures as instruments record them. Scenes lie between 0 and 1."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.ndimage
from numpy.random import Generator
from PIL import Image

from tfunroll.simulate import scenes, sensors
from tfunroll.simulate.noise import log_uniform
from tfunroll.types import Array

RESAMPLING = {False: Image.Resampling.BICUBIC, True: Image.Resampling.BOX}


class Degradation(NamedTuple):
    clean: Array
    measurement: Array
    sigma: float
    """As it would be estimated."""
    headroom: Array | None = None
    """How much brighter than `clean` the scene was, where a camera would have clipped it."""


def convolved(image: Array, kernel: Array) -> Array:
    """The circular blur of a (height, width, channels) image."""
    sides, wrapped = image.shape[:2], np.zeros(image.shape[:2], np.float32)
    taps = ((np.arange(n) - n // 2) % side for n, side in zip(kernel.shape, sides, strict=True))
    np.add.at(wrapped, np.ix_(*taps), kernel)
    spectrum = scipy.fft.rfft2(image, axes=(0, 1)) * scipy.fft.rfft2(wrapped)[..., None]
    return scipy.fft.irfft2(spectrum, sides, axes=(0, 1))


def shrunk(image: Array, factor: int, box: bool) -> Array:
    """What `Downsampling` measures."""
    (height, width, _), margin = image.shape, 2 * factor
    padded = np.pad(np.asarray(image, np.float32), [(margin, margin)] * 2 + [(0, 0)], "symmetric")
    size = width // factor, height // factor
    inside = margin, margin, margin + width, margin + height
    planes = map(Image.fromarray, np.moveaxis(padded, -1, 0))
    return np.dstack([np.array(plane.resize(size, RESAMPLING[box], inside)) for plane in planes])


def sharp_scene(photo: Array, rng: Generator, drawn_share: float) -> tuple[Array, bool]:
    """A scene with edges worth restoring, and whether its values are linear in light."""
    subject: scenes.Scene = scenes.photograph
    if rng.random() < drawn_share:
        subject = scenes.random_scene(rng)
        subject = scenes.drawing if subject in (scenes.unsharp, scenes.photograph) else subject
    linear = subject in (scenes.specimen, scenes.anatomy, scenes.decades)
    return np.asarray(subject(photo, rng), np.float32), linear


def blurred_capture(photo: Array, kernel: Array, rng: Generator) -> Degradation:
    scene, linear = sharp_scene(photo, rng, 0.35)
    if rng.random() < (0.5 if linear else 0.05):
        scene, linear = _with_points(scene, rng), True
    blur = _uneven(kernel, rng) if rng.random() < 0.15 else partial(convolved, kernel=kernel)
    if linear:
        blurred = blur(scene)
        return _counted(scene / (blurred.max() or 1), blurred / (blurred.max() or 1), rng)
    if rng.random() > (0.85 if scene.shape[-1] == 3 else 0.45):
        return _stored(scene, blur(scene), rng)
    gamma = rng.uniform(1.8, 2.5)
    light = _with_highlights(scene.clip(0) ** gamma, rng)
    return _stored(light ** (1 / gamma), blur(light).clip(0, 1) ** (1 / gamma), rng)


def shrunk_capture(photo: Array, factor: int, box: bool, rng: Generator) -> Degradation:
    scene, linear = sharp_scene(photo, rng, 0.25)
    exact = shrunk(scene, factor, box)
    if rng.random() < (0.15 if np.mean(scene[1:] == scene[:-1]) > 0.5 else 0.01):
        # Drawings are often rendered with no antialiasing at all.
        exact = scene[factor // 2 :: factor, factor // 2 :: factor]
    if rng.random() < 0.27:
        typical = 3.0 if linear else rng.choice([0.3, 4.0])
        return (_counted if linear else _stored)(scene, exact, rng, typical)
    stored = sensors.as_bytes(exact) if rng.random() < 0.6 and not linear else exact
    # Fine texture is at times taken for faint noise.
    return Degradation(scene, stored, log_uniform(rng, 0.3, 2.5) / 255 * (rng.random() < 0.3))


def misjudged(kernel: Array, rng: Generator) -> Array:
    """Another kernel of the same size and centre: stretched, turned, softer or noisy."""
    amount, middle = rng.uniform(0.2, 1), np.array(kernel.shape) // 2
    warp = np.eye(2) * rng.lognormal(0, 0.22 * amount) + rng.normal(0, 0.06 * amount, (2, 2))
    warp = warp if rng.random() < 0.6 else np.eye(2)
    other = scipy.ndimage.affine_transform(kernel, warp, middle - warp @ middle, order=1)
    other = scipy.ndimage.gaussian_filter(other, amount * rng.uniform(0, 0.8))
    if rng.random() < 0.6:
        near = scipy.ndimage.maximum_filter(other, 5) > 0.05 * other.max()
        other *= rng.lognormal(0, 0.3 * amount, other.shape)
        other += 0.05 * amount * other.max() * near * rng.standard_normal(other.shape)
    other = other.clip(0) + 1e-6 * kernel
    return np.asarray(other / other.sum(), np.float32)


def _uneven(kernel: Array, rng: Generator) -> Callable[[Array], Array]:
    """A blur that changes across the picture, as when the camera also turns."""
    other = misjudged(kernel, rng)

    def blur(image: Array) -> Array:
        share = scenes.shading(image[..., :1], rng)
        return (1 - share) * convolved(image, kernel) + share * convolved(image, other)

    return blur


def _with_points(scene: Array, rng: Generator) -> Array:
    """Stars and beads, which are finer than a pixel and may outshine all else."""
    points = np.zeros(scene.shape[:2], np.float32)
    count = int(log_uniform(rng, 1e-4, 1e-2) * points.size) + 1
    places = tuple(rng.integers(0, points.shape, (count, 2)).T)
    points[places] = rng.lognormal(0, rng.uniform(0, 1.2), count)
    points = scipy.ndimage.gaussian_filter(points, rng.choice([0, rng.uniform(0.3, 0.8)]))
    ground = rng.choice([0, 1]) * log_uniform(rng, 0.001, 0.3)
    tint = rng.uniform(0.5, 1, scene.shape[-1:])
    return np.asarray(points[..., None] * tint + ground * scene, np.float32)


def _with_highlights(light: Array, rng: Generator) -> Array:
    """What is white in a photograph was brighter still, and lamps are far brighter."""
    if rng.random() < 0.3:
        light = light * log_uniform(rng, 1, 2.5)
        light = light + log_uniform(rng, 0.5, 8) * np.square((light - 0.85).clip(0, 1))
    if rng.random() < 0.3:
        light, lamps = light * rng.uniform(0.2, 1), np.zeros_like(light)
        for _ in range(rng.integers(1, 5)):
            (top, left), size = rng.integers(light.shape[:2]), rng.integers(1, 6, 2)
            colour = rng.lognormal(0, 0.4, light.shape[-1])
            lamps[top : top + size[0], left : left + size[1]] = log_uniform(rng, 2, 100) * colour
        width = rng.uniform(0, 0.6)
        light = light + scipy.ndimage.gaussian_filter(lamps, (width, width, 0))
    return light


def _stored(clean: Array, exact: Array, rng: Generator, typical: float = 1.6) -> Degradation:
    """As a camera's 8-bit file, whose noise has the `typical` σ in 255ths."""
    level = min(typical * rng.lognormal(0, 0.9), 30) / 255
    noisy = sensors.additive(exact, rng, level, clipped=False).noisy
    if rng.random() < 0.3:
        shade = (exact.clip(0) + 0.1) / (exact.mean() + 0.1)
        noisy = exact + (noisy - exact) * shade ** rng.uniform(-0.5, 0.5)
    noisy = sensors.as_bytes(noisy)
    noticed = rng.lognormal(-0.1, 0.35)
    if rng.random() < 0.55:
        # Compression's blocks may fall anywhere on the network's grid.
        shift, quality = tuple(rng.integers(8, size=2)), int(98 - rng.triangular(0, 5, 75))
        shifted = np.pad(noisy, [(shift[0], 0), (shift[1], 0), (0, 0)], "reflect")
        noisy = sensors.as_jpeg(shifted, quality, rng)[shift[0] :, shift[1] :]
        # It smooths the plain parts, where noise is measured, and errs beside edges.
        noticed *= log_uniform(rng, 0.02, 1) if rng.random() < 0.45 else 1
    sigma = np.std(noisy - exact) * noticed
    return Degradation(clean.clip(0, 1), noisy, float(sigma), (clean - 1).clip(0))


def _counted(clean: Array, exact: Array, rng: Generator, typical: float = 1.0) -> Degradation:
    """By a detector of photons. Its σ is that at the median brightness."""
    peak, read = log_uniform(rng, 30, 30_000) / typical, log_uniform(rng, 0.3, 6)
    ground, offset = rng.choice([0, 1]) * log_uniform(rng, 0.001, 0.1), rng.uniform(0, 100) / peak
    photons = peak * (exact.clip(0) + ground)
    noisy = (rng.poisson(photons) + read * rng.standard_normal(exact.shape)) / peak + offset
    sigma = np.sqrt(np.median(photons) + read**2) / peak * rng.lognormal(0, 0.35)
    return Degradation(clean + ground + offset, noisy, float(sigma))
