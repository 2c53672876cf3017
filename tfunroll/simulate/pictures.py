"""Whole simulated pictures of any size, some with stains for channels or with bad pixels."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from PIL import Image

from tfunroll.planes import to_grey
from tfunroll.simulate import scenes, sensors
from tfunroll.simulate.noise import log_uniform
from tfunroll.types import Array


@dataclass(frozen=True)
class Simulated:
    capture: sensors.Capture
    stored: Array
    """The capture with its bad pixels."""
    unrelated: bool


def random_picture(photo: Array, channels: int, rng: Generator, least: int = 8) -> Simulated:
    """From part of an 8-bit photograph, at least `least` pixels across if it has that many."""
    side = log_uniform(rng, 8, 100) if rng.random() < 0.1 else rng.uniform(90, 250)
    part = _part(photo, max(side, least), rng)
    part = to_grey(part) if channels == 1 else part * np.ones(3, np.float32)
    unrelated = channels == 3 and rng.random() < 0.15
    if unrelated:
        capture = _stained(part, rng)
    elif rng.random() < 0.04:
        capture = sensors.flawless(part, rng)
    elif rng.random() < 0.1:
        sigma = log_uniform(rng, 2, 75) / 255
        white = sigma * rng.standard_normal(part.shape, np.float32)
        capture = sensors.Capture(part + white, part, part, sigma)
    else:
        capture = sensors.random_capture(part, rng)
    noisy = np.std(capture.noisy - capture.mean) > 2e-3 and capture.compression == 0
    stored = (
        _with_bad_pixels(capture.noisy, rng) if noisy and rng.random() < 0.15 else capture.noisy
    )
    return Simulated(capture, np.asarray(stored, np.float32), unrelated)


def _part(photo: Array, side: float, rng: Generator) -> Array:
    """Shrinking hides a photograph's own grain and compression."""
    if rng.random() < 0.4:
        size = np.asarray(np.array(photo.shape[1::-1]) / log_uniform(rng, 1.1, 3), np.int32).clip(1)
        shrunk = Image.fromarray(photo.squeeze()).resize(size.tolist(), Image.Resampling.LANCZOS)
        photo = np.atleast_3d(np.array(shrunk))
    photo = np.rot90(photo, int(rng.integers(4)))
    height, width = np.minimum(
        np.asarray(side * rng.uniform(0.85, 1.15, 2), np.int32), photo.shape[:2]
    )
    top, left = rng.integers([len(photo) - height + 1, photo.shape[1] - width + 1])
    return np.asarray(photo[top : top + height, left : left + width], np.float32) / 255


def _stained(photo: Array, rng: Generator) -> sensors.Capture:
    """Channels that each show their own structure, or none, with some bleeding into the others."""
    subject = scenes.specimen if rng.random() < 0.85 else scenes.photograph
    views = photo[::-1, :, :1], photo[:, ::-1, 1:2], photo[..., 2:]
    stains = np.dstack([subject(view, rng) for view in views])
    bleeding = np.eye(3) + rng.choice([0, 0.15, 0.4]) * rng.random((3, 3)) ** 2
    if rng.random() < 0.2:
        bleeding[:, 0] += bleeding[:, 1]
    strengths = rng.uniform(0.15, 1, 3) * rng.permutation([1, *(rng.random(2) < 0.8)])
    scene = (
        stains @ bleeding[:, rng.permutation(3)] * strengths
        + rng.choice([0, 0.01, 0.1]) * rng.random()
    )
    instrument = sensors.detector if rng.random() < 0.75 else sensors.additive
    return instrument(np.asarray(scene / (scene.max() or 1), np.float32), rng)


def _with_bad_pixels(noisy: Array, rng: Generator) -> Array:
    count = int(log_uniform(rng, 2e-5, 2e-2) * noisy.size) + 1
    places = tuple(rng.integers(0, noisy.shape, (count, 3)).T)
    stored, span = noisy.copy(), np.ptp(noisy)
    if (kind := rng.random()) < 0.65:
        strength = span * log_uniform(rng, 0.3, 60)
        stored[places] += strength * rng.lognormal(0, rng.choice([0, 0.3, 0.8]), count)
        return stored.clip(max=1) if noisy.max() <= 1 and rng.random() < 0.4 else stored
    dead = noisy.min() - rng.choice([0, span * rng.random()])
    stored[places] = np.where(rng.random(count) < (0.5 if kind < 0.9 else 0), noisy.max(), dead)
    return stored
