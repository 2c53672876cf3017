"""Clean volumes with their measurements. Workers make these with NumPy and SciPy alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.ndimage
import scipy.signal
from numpy.random import Generator

from tfunroll.models.richardson_lucy import Detector, VolumeBlur, descend
from tfunroll.simulate.specimens import Shape, film, log_uniform, random_psf, specimen, with_events
from tfunroll.types import Array, Example

SURROUNDINGS = 4, 8, 8
"""How far a blurred scene goes on beyond what is recorded of it."""


@dataclass(frozen=True)
class Scenes:
    volumes: Sequence[Array]
    share: float
    """How often a scene is a part of those, and not made up."""
    photographs: Sequence[Array]

    def draw(self, shape: Shape, films: float, rng: Generator) -> Array:
        if self.volumes and rng.random() < self.share:
            return _part(self.volumes[int(rng.integers(len(self.volumes)))], shape, rng)
        return film(self.photographs, shape, rng) if rng.random() < films else specimen(shape, rng)


def noisy_example(scenes: Scenes, shape: Shape, rng: Generator) -> Example:
    """`gain` and `read` give the variance of the noise, about as roughly as it can be estimated."""
    clean = scenes.draw(shape, 0.2, rng)
    chance = rng.random()
    if chance < 0.04:  # Coarse steps, or unrelated planes of one kind.
        clean = np.array([np.rot90(x, int(rng.integers(4))) for x in rng.permutation(clean)])
    elif chance < 0.08:
        clean = clean * rng.lognormal(0, log_uniform(0.02, 0.3, rng), (len(clean), 1, 1))
    elif chance < 0.6:  # Sampled as finely as a microscope's resolution asks for, or more so.
        widths = log_uniform(0.5, 2.5, rng), *2 * [log_uniform(0.3, 1.3, rng)]
        clean = scipy.ndimage.gaussian_filter(clean, widths)
        clean /= clean.max() + 1e-9
    sigma = log_uniform(0.025, 0.3, rng) * (0.2 if rng.random() < 0.1 else 1)
    if rng.random() < 0.2:
        clean = with_events(clean, sigma, rng)
    if rng.random() < 0.5:
        gain, read = 0.0, sigma**2
        noise = sigma * rng.standard_normal(shape)
    else:
        gain = 2 * sigma**2
        read = (gain * log_uniform(0.1, 4, rng)) ** 2
        noise = gain * rng.poisson(clean / gain) - clean + rng.normal(0, read**0.5, shape)
    chance, power = rng.random(), noise.std()
    if coloured := chance < 0.12:  # Resampled, within the planes and perhaps across them.
        widths = rng.uniform(0.3, 0.9) * np.array([rng.random() < 0.4, 1, 1])
        noise = scipy.ndimage.gaussian_filter(noise, widths)
    elif chance < 0.16 and not gain:  # The sensor's fixed pattern, or frames that repeat.
        noise = noise[0] + log_uniform(0.1, 2, rng) * noise * (rng.random() < 0.7)
    elif chance < 0.19:
        clean, noise = (x[np.arange(len(x)) // 2] for x in (clean, noise))
    noise *= power / noise.std()
    doubt = rng.lognormal(0, 0.08 * rng.random())
    fields = {"clean": clean, "noisy": clean + noise, "coloured": coloured}
    fields |= {"gain": gain * doubt, "read": read * doubt}
    return {name: np.asarray(x, np.float32) for name, x in fields.items()}


def blurred_example(scenes: Scenes, shape: Shape, rng: Generator) -> Example:
    whole = tuple(n + 2 * more for n, more in zip(shape, SURROUNDINGS, strict=True))
    window = tuple(slice(more, -more) for more in SURROUNDINGS)
    scene = scenes.draw(whole, 0, rng)
    radii = rng.uniform(0.35, 0.8) * np.array(shape) * [1, 0.7, 0.7]
    psf = true_psf = random_psf(tuple(radii.astype(int)), rng)
    if rng.random() < 0.2:  # No PSF is known exactly.
        softer = scipy.ndimage.gaussian_filter(psf, rng.uniform(0.2, 0.7, 3))
        psf, true_psf = (softer, psf) if rng.random() < 0.4 else (psf, softer)
    # Beyond its surroundings the scene is dark, as it may be right outside; or it goes on.
    chance, reach = rng.random(), [(taps // 2, taps // 2) for taps in psf.shape]
    if chance < 0.3:
        scene = np.pad(scene[window], [(more, more) for more in SURROUNDINGS])
    beyond = np.pad(scene, reach, "constant" if chance < 0.5 else "reflect")
    blurred = scipy.signal.fftconvolve(beyond, true_psf, "same")
    inner = tuple(slice(before, before + n) for (before, _), n in zip(reach, whole, strict=True))
    blurred, clean = np.maximum(blurred[inner][window], 0), scene[window]
    gain = (float(blurred.max()) + 1e-9) / log_uniform(15, 10_000, rng)
    read = (gain * log_uniform(0.5, 6, rng)) ** 2 * (rng.random() < 0.5)
    if rng.random() < 0.12:
        gain, read = 0.0, (float(blurred.max()) * log_uniform(0.003, 0.1, rng)) ** 2 + 1e-18
    measured = gain * rng.poisson(blurred / gain) if gain else blurred
    measured = np.asarray(measured + rng.normal(0, read**0.5, shape), np.float32)
    doubt = rng.lognormal(0, 0.15)
    detector = Detector(gain * doubt, read * doubt, 0.0)
    descent = descend(measured, VolumeBlur(psf, shape), detector)[0]
    fields = descent._asdict() | {"clean": clean}
    return {name: np.array(x, np.float32) for name, x in fields.items()}


def _part(volume: Array, shape: Shape, rng: Generator) -> Array:
    """Of three, the one that varies most, as much of a real volume is empty."""
    if rng.random() < 0.5 and min(volume.shape) >= shape[1] / 2:
        volume = volume.transpose(rng.permutation(3))

    def cut() -> Array:
        starts = rng.integers(np.maximum(np.subtract(volume.shape, shape), 0) + 1)
        return volume[tuple(slice(at, at + n) for at, n in zip(starts, shape, strict=True))]

    part = max((cut().astype(np.float32) for _ in range(3)), key=np.std)
    part = np.pad(part, [(0, n) for n in np.subtract(shape, part.shape)], "symmetric")
    part -= min(part.min(), 0)
    return part / (part.max() or 1) + 1e-4
