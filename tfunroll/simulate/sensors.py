"""Cameras, microscopes and scanners: from a scene between 0 and 1 to what their files hold."""

import io
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.fft
import scipy.ndimage
from numpy.random import Generator
from PIL import Image

from tfunroll.simulate import scenes
from tfunroll.simulate.noise import log_uniform
from tfunroll.types import Array


@dataclass(frozen=True)
class Capture:
    noisy: Array
    mean: Array
    """What many captures average to, before compression. Clipping moves it off the scene."""
    truth: Array
    """What a user would hold the result against."""
    white: float | None = None
    """The σ of noise that was white and uniform until it was clipped or rounded."""
    compression: float = 0.0
    """The share of the noise that is the error of lossy coding."""


def random_capture(photo: Array, rng: Generator) -> Capture:
    """Any scene through an instrument that suits it. `photo` is between 0 and 1."""
    subject = scenes.random_scene(rng)
    scientific = subject in (scenes.specimen, scenes.anatomy, scenes.decades)
    shares = {additive: 0.2, detector: 0.24, camera: 0.38, magnitude: 0.02, flawless: 0.16}
    if scientific:
        shares = {additive: 0.14, detector: 0.76, camera: 0.02, magnitude: 0.06, flawless: 0.02}
    elif subject in (scenes.text, scenes.drawing, scenes.pattern, scenes.clutter):
        shares = {additive: 0.4, detector: 0.07, camera: 0.18, flawless: 0.35}
    instruments: list[Callable[[Array, Generator], Capture]] = list(shares)
    instrument = instruments[rng.choice(len(shares), p=list(shares.values()))]
    scene = np.asarray(subject(photo, rng), np.float32)
    if subject is scenes.shading and rng.random() < 0.6:
        # A deep file: the noise is tiny beside the range.
        return additive(scene, rng, log_uniform(rng, 1e-4, 1e-2), clipped=False)
    capture = instrument(scene, rng)
    if rng.random() < (0.55 if instrument in (flawless, camera) else 0.06):
        lowest = 8 if instrument is flawless else 70 if rng.random() < 0.8 else 35
        capture = compressed(capture, int(rng.integers(lowest, 99)), rng)
    return _bordered(capture, rng) if rng.random() < 0.05 else capture


def flawless(scene: Array, rng: Generator) -> Capture:
    return Capture(as_bytes(scene) if rng.random() < 0.8 else scene, scene, scene)


def additive(
    scene: Array, rng: Generator, sigma: float | None = None, clipped: bool | None = None
) -> Capture:
    """Gaussian noise of one level at any brightness, mostly white."""
    sigma = sigma or log_uniform(rng, 1, 80) / 255
    noise = white = sigma * rng.standard_normal(scene.shape, np.float32)
    if rng.random() < 0.25:
        noise = _coloured(noise, rng)
    if scene.shape[-1] == 3 and rng.random() < 0.2:
        noise = noise * np.asarray(rng.lognormal(0, 0.5, 3), np.float32)
    noise = uneven(noise, rng) if rng.random() < 0.08 else noise
    capture = Capture(scene + noise, scene, scene, sigma if noise is white else None)
    if rng.random() < 0.5 if clipped is None else clipped:
        return _bent(capture, as_bytes(capture.noisy))
    return capture


def uneven(noise: Array, rng: Generator) -> Array:
    """As after correcting a lens's vignetting, or in a mosaic of exposures."""
    field = scenes.shading(noise, rng)
    field = field if rng.random() < 0.5 else field > np.quantile(field, rng.uniform(0.2, 0.9))
    return noise * np.asarray(log_uniform(rng, 0.3, 3) ** field, np.float32)


def detector(scene: Array, rng: Generator) -> Capture:
    """Photon counting, a scientific camera or a photomultiplier, with values linear in light."""
    # Sparse scenes need more photons at their peak to show anything.
    typical = log_uniform(rng, 0.02, 2) if rng.random() < 0.22 else log_uniform(rng, 1, 10000)
    if rng.random() < 0.3:  # Exposed for the shadows
        typical *= float(scene.mean() / max(np.quantile(scene, 0.25), 0.02 * scene.mean(), 1e-9))
    peak = min(max(typical, 0.02) / max(float(scene.mean()), 1e-3), 1e6)
    photons = rng.poisson(peak * scene.clip(0)).astype(np.float32)
    if rng.random() < 0.35:
        evenness = log_uniform(rng, 1, 10)  # Multiplication gives each photon another weight.
        photons = rng.gamma(photons * evenness, 1 / evenness).astype(np.float32)
    noise = photons - peak * scene
    if rng.random() < 0.75:
        read = rng.standard_normal(scene.shape, np.float32) * log_uniform(rng, 0.05, 6)
        noise += (
            read * np.asarray(rng.lognormal(0, 0.3, scene.shape), np.float32)
            if rng.random() < 0.3
            else read
        )
    noise = _coloured(noise, rng) if rng.random() < 0.3 else noise
    capture = Capture(scene + noise / peak, scene, scene)
    if rng.random() < 0.55:
        return capture
    gain = rng.uniform(0.5, 1.6) if rng.random() < 0.6 else log_uniform(rng, 0.04, 0.5)
    offset = rng.choice([0, rng.uniform(-0.01, 0.1)])
    stored = as_bytes(gain * capture.noisy + offset)
    clean = np.asarray(gain * scene + offset, np.float32)
    return _black_level_kept(_bent(Capture(stored, clean, clean), stored))


def camera(scene: Array, rng: Generator) -> Capture:
    """A sensor behind a colour mosaic, and the processing that makes its picture fit to view."""
    colour, gamma = scene.shape[-1] == 3, rng.uniform(1.6, 2.6)
    light, gains = (
        scene.clip(0) ** gamma,
        np.asarray([rng.uniform(1.3, 2.6), 1, rng.uniform(1.2, 2.6)], np.float32),
    )
    smoothed = rng.random() < 0.55
    shot = log_uniform(rng, 2e-4 if smoothed else 3e-5, 3e-2)
    variance = gains * shot * light + (gains * shot * log_uniform(rng, 0.5, 6)) ** 2
    noise = np.sqrt(variance) * rng.standard_normal(variance.shape, np.float32)
    noise = _demosaiced(noise, rng) if rng.random() < 0.85 else noise
    luma = noise.mean(axis=-1, keepdims=True)
    chroma = (noise - luma) * rng.uniform(1, 2.2)
    if smoothed:  # The camera's own denoiser leaves blotches, of colour above all.
        chroma = _softened(chroma, log_uniform(rng, 0.7, 6), rng.uniform(0.7, 1))
        luma = _softened(luma, log_uniform(rng, 0.5, 2.5), rng.random() ** 0.5)
    if rng.random() < 0.4:
        luma = _softened(luma, rng.uniform(0.7, 2), -rng.uniform(0.2, 1.5))
    noise = luma + chroma if colour else luma + chroma[..., 1:2] * rng.random()
    noise = _coloured(noise, rng) if rng.random() < 0.2 else noise
    # The tone curve has a straight toe, as sRGB's has.
    toe = log_uniform(rng, 0.001, 0.03)

    def develop(values: Array) -> Array:
        black, white = toe ** (1 / gamma), (1 + toe) ** (1 / gamma)
        return ((values.clip(0, 1) + toe) ** (1 / gamma) - black) / (white - black)

    clean, noisy = develop(light), as_bytes(develop(light + noise))
    return _black_level_kept(_bent(Capture(noisy, clean, clean), noisy))


def magnitude(scene: Array, rng: Generator) -> Capture:
    """Rician noise, as in MR magnitudes, or that of the root sum of squares of several coils."""
    sigma, coils = log_uniform(rng, 0.01, 0.15), rng.choice([1, 1, 2, 4])
    noise = sigma * rng.standard_normal((2 * coils, *scene.shape), np.float32)
    if rng.random() < 0.3:
        noise = _softened(noise, rng.uniform(0.4, 1), 1)
    noise[0] += scene
    return _bent(Capture(scene, scene, scene), np.linalg.norm(noise, axis=0))


def as_jpeg(image: Array, quality: int, rng: Generator) -> Array:
    stored, file = np.asarray(np.rint(255 * image.clip(0, 1)), np.uint8), io.BytesIO()
    colour = {"subsampling": int(rng.choice([2, 2, 1, 0]))} if image.shape[-1] == 3 else {}
    Image.fromarray(stored if colour else stored[..., 0]).save(
        file, "JPEG", quality=quality, **colour
    )
    return np.asarray(Image.open(file), np.float32).reshape(image.shape) / 255


def compressed(capture: Capture, quality: int, rng: Generator) -> Capture:
    stored, noisy = as_bytes(capture.noisy), as_jpeg(capture.noisy, quality, rng)
    if capture.noisy.min() < -0.01 or capture.noisy.max() > 1.01:
        capture = _bent(capture, as_bytes(capture.noisy))
    coding, before = np.var(noisy - stored), np.var(stored - capture.mean)
    share = float(coding / (coding + before + 1e-12))
    return replace(capture, noisy=noisy, white=None, compression=share)


def _bent(capture: Capture, noisy: Array) -> Capture:
    """After a step that is not linear, the mean is a function of the scene's value."""
    clean = capture.truth
    # Bins crowd towards both ends, where clipping bends the function.
    spread = np.arccos(1 - 2 * clean.clip(0, 1)) / np.pi
    bins = np.asarray(24 * spread, np.int32).ravel()
    counts = np.bincount(bins)
    filled = counts >= min(40, counts.max())
    places, biases = (
        np.bincount(bins, values.ravel())[filled] / counts[filled]
        for values in (clean, noisy - clean.clip(0, 1))
    )
    mean = np.asarray(clean.clip(0, 1) + np.interp(clean, places, biases), np.float32)
    return replace(capture, noisy=noisy, mean=mean, truth=clean.clip(0, 1))


def _black_level_kept(capture: Capture) -> Capture:
    """An instrument's black is whatever its dark frames average to, clipped noise and all."""
    return replace(capture, truth=np.where(capture.truth < 0.5, capture.mean, capture.truth))


def _bordered(capture: Capture, rng: Generator) -> Capture:
    """Padding, or a mask, leaves part of a picture blank."""
    (height, width, _), angle = capture.noisy.shape, rng.choice([0, np.pi / 2, rng.uniform(0, 7)])
    distance = np.add.outer(np.cos(angle) * np.arange(height), np.sin(angle) * np.arange(width))
    blank = (distance > np.quantile(distance, rng.uniform(0.35, 0.9)))[..., None]
    value = np.asarray(rng.choice([0, 1, capture.mean.mean()]), np.float32)
    padded = {x: np.where(blank, value, getattr(capture, x)) for x in ("noisy", "mean", "truth")}
    return Capture(**padded, white=capture.white, compression=capture.compression)


def _coloured(noise: Array, rng: Generator) -> Array:
    """As resizing, sharpening, a slow amplifier or drifting electronics leave it."""
    down, across = np.fft.fftfreq(len(noise))[:, None], np.fft.rfftfreq(noise.shape[1])
    radius, width = np.hypot(down, across), log_uniform(rng, 0.25, 2)
    line = across + 0 * down if rng.random() < 0.7 else down + 0 * across
    cutoff, order = rng.uniform(0.12, 0.45), rng.uniform(2, 8)
    blur = np.exp(-2 * (np.pi * width * radius) ** 2)
    responses: list[Callable[[], Array]] = [
        lambda: blur,
        lambda: blur + log_uniform(rng, 0.03, 1),
        lambda: 1 / ((1 + np.abs(down / cutoff) ** order) * (1 + (across / cutoff) ** order)),
        lambda: 1 / (1 - rng.uniform(-0.2, 0.7) * np.exp(-2j * np.pi * line)),
        lambda: (radius + 0.02) ** -rng.uniform(0.1, 0.8),
        lambda: 1 + rng.uniform(0.3, 2) * (1 - blur),
    ]
    response = responses[rng.integers(len(responses))]()
    response = response / np.abs(response).max() ** 0.5 / np.mean(np.abs(response) ** 2) ** 0.25
    spectrum = scipy.fft.rfft2(noise, axes=(0, 1)) * response[..., None].astype(np.complex64)
    return scipy.fft.irfft2(spectrum, noise.shape[:2], axes=(0, 1))


def _demosaiced(noise: Array, rng: Generator) -> Array:
    """Bilinear, with some or all of each sample's detail handed to the other colours."""
    rows, columns = np.indices(noise.shape[:2]) % 2 ^ rng.integers(2, size=(2, 1, 1))
    sites = (rows + columns)[..., None] == np.arange(3)
    tent = np.outer([0.5, 1, 0.5], [0.5, 1, 0.5])
    kernels = tent, np.where(tent == 0.25, 0, tent**2), tent

    def interpolate(samples: Array) -> Array:
        planes = zip(np.moveaxis(samples * sites, -1, 0), kernels, strict=True)
        return np.dstack([scipy.ndimage.convolve(x, k, mode="mirror") for x, k in planes])

    bilinear = interpolate(noise)
    guide = (noise * sites).sum(axis=-1, keepdims=True)
    guide = guide - (_softened(bilinear, 1.2, 1) * sites).sum(axis=-1, keepdims=True)
    guide = _softened(guide, 0.6, rng.random())
    return bilinear + rng.choice([0, 0.6, 1, 1]).astype("f") * (guide - interpolate(guide))


def _softened(images: Array, width: float, amount: float) -> Array:
    """A negative `amount` sharpens."""
    blurred = scipy.ndimage.gaussian_filter(images, width, truncate=3, axes=(-3, -2))
    return images + amount * (blurred - images)


def as_bytes(values: Array) -> Array:
    return np.asarray(np.rint(255 * values.clip(0, 1)) / 255, np.float32)
