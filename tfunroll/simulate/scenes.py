"""What people point instruments at besides ordinary views: pages, drawings, cells and shading.

Each scene is made from a photograph, (height, width, 1 or 3) from 0 to 1, and has its shape.
"""

import functools
import string
from collections.abc import Callable

import numpy as np
import scipy.ndimage
import scipy.signal
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from tfunroll.simulate.kernels import random_kernel
from tfunroll.simulate.noise import log_uniform
from tfunroll.simulate.phantoms import phantom
from tfunroll.types import Array

Scene = Callable[[Array, Generator], Array]

_LETTERS = list(3 * string.ascii_lowercase + 4 * "etaoin" + "ABHMTW01247.,.,:-" + 20 * " ")


def photograph(photo: Array, rng: Generator) -> Array:
    """Darker, brighter or flatter than it was."""
    if rng.random() < 0.5:
        return photo
    contrast = log_uniform(rng, 0.15, 1.3)
    return np.clip(
        contrast * photo ** log_uniform(rng, 0.6, 2) + (1 - contrast) * rng.random() ** 2, 0, 1
    )


def close_up(photo: Array, rng: Generator) -> Array:
    """As soft as a picture of many megapixels is, pixel for pixel."""
    zoom, (height, width, _) = log_uniform(rng, 1.3, 5), photo.shape
    part = photo[: int(height / zoom) + 1, : int(width / zoom) + 1]
    part = _blurred(_grainless(part, rng) if rng.random() < 0.75 else part, rng.uniform(0.3, 1))
    return photograph(resized(part, height, width).clip(0, 1), rng)


def unsharp(photo: Array, rng: Generator) -> Array:
    """A view, a page or a specimen, shaken or out of focus."""
    photo = [photograph, photograph, text, specimen][rng.integers(4)](photo, rng)
    kernel = random_kernel(rng)[..., None]
    padded = np.pad(photo, [(len(kernel) // 2,) * 2] * 2 + [(0, 0)], "reflect")
    return scipy.signal.fftconvolve(padded, kernel, "valid", axes=(0, 1)).clip(0, 1)


def plain(photo: Array, rng: Generator) -> Array:
    """A wall, the sky or an empty slide."""
    return rng.uniform(0.05, 0.9) + rng.choice([0, 0.02, 0.1]) * shading(photo, rng)


def objects(photo: Array, rng: Generator) -> Array:
    """Plain shapes that hide each other, under uneven light. They have no grain."""
    height, width, channels = photo.shape
    sheet = Image.new("RGB", (2 * width, 2 * height), _colour(photo, rng))
    pen = ImageDraw.Draw(sheet)
    for size in np.sort(np.exp(rng.uniform(1.5, 6, int(log_uniform(rng, 3, 150)))))[::-1]:
        centre = rng.random(2) * sheet.size
        if rng.random() < 0.3:
            pen.circle(centre.tolist(), size / 2, _colour(photo, rng))
        else:
            corners = rng.normal(centre, size, (rng.integers(3, 5), 2))
            pen.polygon(corners.ravel().tolist(), _colour(photo, rng))
    shapes = np.asarray(sheet.reduce(2), np.float32)[..., :channels] / 255
    return _blurred(shapes, log_uniform(rng, 0.4, 3)) * (1 - rng.random() * shading(photo, rng))


def clutter(photo: Array, rng: Generator) -> Array:
    """Grass, gravel, fur or cloth, with no plain spot on which to see that there is no noise."""
    height, width, channels = photo.shape
    sheet = Image.new("RGB", (2 * width, 2 * height), _colour(photo, rng))
    thickness = log_uniform(rng, 1.5, 12)
    length, pen = thickness * log_uniform(rng, 1, 15), ImageDraw.Draw(sheet)
    count = int(min(6 / thickness / length, 0.08) * height * width) + 1
    starts, sizes = rng.random((count, 2)) * sheet.size, rng.lognormal(0, 0.4, count)
    heading = rng.normal(rng.uniform(0, 7), log_uniform(rng, 0.2, 5), count)
    ends = starts + (length * sizes * [np.cos(heading), np.sin(heading)]).T
    shades = rng.uniform(rng.uniform(0, 0.7), 1.3, (count, 1)) * _colour(photo, rng)
    strokes = np.hstack([starts, ends]), shades.clip(0, 255), thickness * sizes + 1
    for line, shade, stroke in zip(*(x.astype(int).tolist() for x in strokes), strict=True):
        pen.line(line, tuple(shade), stroke)
    heap = _blurred(np.asarray(sheet.reduce(2))[..., :channels], rng.uniform(0.2, 0.9))
    return _stretched(heap * (1 - rng.uniform(0, 0.7) * photo)) * rng.uniform(0.5, 1)


def text(photo: Array, rng: Generator) -> Array:
    height, width, _ = photo.shape
    sheet, size = Image.new("L", (width, height)), int(log_uniform(rng, 8, rng.choice([16, 40])))
    pitch, bilevel = int(size * rng.uniform(1.05, 1.8)), rng.random() < 0.2
    left, top = (rng.integers(-size, side // 4 + 1) for side in (width, height))
    for row in range(top, height, pitch):
        column, end = left, width * rng.uniform(0.7, 2)
        for letter in rng.choice(_LETTERS, width // 2):
            glyph, advance = _glyph(letter, size, bilevel)
            sheet.paste(255, (column, row), glyph)
            if (column := column + advance) > min(end, width):
                break
    return _printed(np.asarray(sheet), photo, rng)


def drawing(photo: Array, rng: Generator) -> Array:
    (height, width, _), fineness = photo.shape, int(rng.integers(1, 3))
    sheet = Image.new("L", (fineness * width, fineness * height))
    pen, thickest = ImageDraw.Draw(sheet), int(rng.integers(1, 5))
    for _ in range(int(log_uniform(rng, 0.02, 0.5) * width) + 1):
        ends = rng.uniform(-0.2, 1.2, (2, 2)) * sheet.size
        box, stroke = np.sort(ends, axis=0).ravel().tolist(), int(rng.integers(1, thickest + 1))
        if (shape := rng.random()) < 0.6:
            pen.line(ends.ravel().tolist(), 255, stroke)
        else:
            (pen.ellipse if shape < 0.75 else pen.rectangle)(box, None, 255, stroke)
    return _printed(np.asarray(sheet.reduce(fineness)), photo, rng)


def pattern(photo: Array, rng: Generator) -> Array:
    """Bar codes, matrix codes, chequers, gratings, halftones and dithering."""
    height, width, _ = photo.shape
    rows, columns = np.indices((height, width)) + rng.integers(0, 16, (2, 1, 1)) * rng.integers(2)
    cell = int(log_uniform(rng, 1, 33) if rng.random() < 0.6 else 2 ** rng.integers(1, 6))
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
    along, across = (
        np.cos(turn) * rows + np.sin(turn) * columns for turn in (angle, angle + np.pi / 2)
    )
    bits, period = rng.random((256, 256)) < 0.5, log_uniform(rng, 2.5, 20) / (2 * np.pi)
    grey = photo.mean(axis=-1)
    makers: list[Callable[[], Array]] = [
        lambda: bits[0, (np.rint(along) // min(cell, 4)).astype(int) % 256],
        lambda: bits[rows // max(cell, 2) % 256, columns // max(cell, 2) % 256],
        lambda: (rows // cell + columns // cell) % 2,
        lambda: (1 + np.sin(along / period)) / 2,
        lambda: np.sin(along / period) * np.sin(across / period) > 2 * grey - 1,
        lambda: ~np.asarray(Image.fromarray(np.asarray(255 * grey, np.uint8)).convert("1")),
    ]
    ink = 255.0 * makers[rng.integers(len(makers))]()
    ink[: rng.integers(height // 3 + 1) * rng.integers(2)] = 0
    return _printed(ink, photo, rng)


def shading(photo: Array, rng: Generator) -> Array:
    places = np.indices(photo.shape[:2], np.float32).transpose(1, 2, 0)
    field = np.zeros(photo.shape[:2], np.float32)
    for _ in range(rng.integers(1, 5)):
        offsets = (places - rng.random(2) * photo.shape[:2]) / log_uniform(rng, 20, 400)
        field += rng.normal() * np.exp(-np.square(offsets * rng.uniform(0.5, 1.5, 2)).sum(-1))
    tint = rng.uniform(0.6, 1, photo.shape[-1])
    return _stretched(field - field.min())[..., None] * tint


def specimen(photo: Array, rng: Generator) -> Array:
    """Points, fibres and bodies that shine on a dim background, through a lens."""
    height, width, channels = photo.shape
    light = np.zeros((height, width), np.float32)
    parts, psf = rng.permutation([True, *(rng.random(2) < 0.4)]), log_uniform(rng, 0.6, 3.5)
    if parts[0]:
        count = int(log_uniform(rng, 2e-4, 2e-2) * light.size) + 1
        places = tuple(rng.integers(0, light.shape, (count, 2)).T)
        light[places] = 6 * psf**2 * (1 + rng.pareto(log_uniform(rng, 1.1, 10), count))
    if parts[1]:
        count, length = int(log_uniform(rng, 0.02, 0.6) * width) + 1, int(log_uniform(rng, 8, 150))
        turns = rng.normal(0, log_uniform(rng, 0.01, 0.3), (count, length)).cumsum(1)
        heading = turns + rng.normal(rng.uniform(0, 7), log_uniform(rng, 0.2, 3), (count, 1))
        steps = 0.7 * np.stack([np.sin(heading), np.cos(heading)], axis=-1)
        paths = steps.cumsum(1) + rng.random((count, 1, 2)) * light.shape
        weights = np.repeat(psf * rng.lognormal(0, 0.6, count), length)
        extent = [(0, height), (0, width)]
        light += np.histogramdd(paths.reshape(-1, 2), light.shape, extent, weights=weights)[0]
    if parts[2]:
        bodies = _cloud(height, width, log_uniform(rng, 8, 60), rng) - rng.uniform(-0.5, 1.3)
        grain = np.exp(rng.uniform(0, 0.7) * _cloud(height, width, log_uniform(rng, 2, 10), rng))
        light += np.clip(bodies * log_uniform(rng, 1, 30), 0, 1) * grain * (0.3 + photo[..., 0])
    light = _blurred(light[..., None], psf)
    haze = _cloud(height, width, 50, rng)[..., None] ** 2 * light.mean() * rng.random() ** 2
    background = log_uniform(rng, 0.002, 0.5) * (rng.random() < 0.8)
    return _stretched(light + haze + background) * rng.uniform(0.5, 1, channels)


def anatomy(photo: Array, rng: Generator) -> Array:
    height, width, _ = photo.shape
    texture = 1 - rng.choice([0, rng.random()]) * photo
    return phantom(max(height, width), rng)[:height, :width, None] * texture


def decades(photo: Array, rng: Generator) -> Array:
    """Up to six decades of brightness."""
    return np.exp(rng.uniform(2, 14) * (photo - photo.max()))


SCENES: dict[Scene, float] = {
    photograph: 0.2,
    close_up: 0.16,
    unsharp: 0.04,
    plain: 0.02,
    objects: 0.05,
    clutter: 0.04,
    text: 0.09,
    drawing: 0.03,
    pattern: 0.05,
    shading: 0.03,
    specimen: 0.2,
    anatomy: 0.03,
    decades: 0.06,
}
"""How often each is drawn."""


def random_scene(rng: Generator) -> Scene:
    return list(SCENES)[rng.choice(len(SCENES), p=list(SCENES.values()))]


def _grainless(photo: Array, rng: Generator) -> Array:
    """Enlarged, a photograph's own grain would teach that blotches belong to the scene."""
    base = _blurred(photo, rng.uniform(1.5, 3))
    detail = photo - base
    energy = _blurred(np.square(detail).mean(axis=-1, keepdims=True), 1) ** 2
    return base + detail * energy / (energy + log_uniform(rng, 0.01, 0.05) ** 4)


def _printed(ink: Array, photo: Array, rng: Generator) -> Array:
    """Black on white, white on black or any two colours; as on a screen, or as scanned."""
    colours = [np.array(_colour(photo, rng))[: photo.shape[-1]] / 255 for _ in range(2)]
    choices = (1, 0), (0, 1), (rng.uniform(0.7, 1), rng.uniform(0, 0.3)), colours
    paper, pen = choices[rng.choice(4, p=[0.45, 0.1, 0.3, 0.15])]
    page = np.broadcast_to(paper + ink[..., None] / 255 * (pen - paper), photo.shape)
    page = page.swapaxes(0, 1) if len(page) == page.shape[1] and rng.random() < 0.1 else page
    return _blurred(page, rng.uniform(0.4, 1.3)) if rng.random() < 0.3 else page


@functools.cache
def _glyph(letter: str, size: int, bilevel: bool) -> tuple[Image.Image, int]:
    font, glyph = ImageFont.load_default(size), Image.new("1" if bilevel else "L", (size, 2 * size))
    ImageDraw.Draw(glyph).text((0, 0), letter, 255, font)
    return glyph, round(font.getlength(letter))


def _colour(photo: Array, rng: Generator) -> tuple[int, ...]:
    pixel = photo[tuple(rng.integers(photo.shape[:2]))] * np.ones(3)
    return tuple(np.clip(255 * pixel * rng.lognormal(0, 0.4), 0, 255).astype(int).tolist())


def _cloud(height: int, width: int, scale: float, rng: Generator) -> Array:
    """A smooth random field of about unit variance."""
    coarse = rng.standard_normal((int(height / scale) + 2, int(width / scale) + 2, 1), np.float32)
    return resized(coarse, height, width)[..., 0]


def resized(image: Array, height: int, width: int) -> Array:
    planes = (
        Image.fromarray(np.asarray(image[..., at], np.float32)) for at in range(image.shape[-1])
    )
    return np.dstack(
        [np.array(x.resize((width, height), Image.Resampling.LANCZOS)) for x in planes]
    )


def _blurred(image: Array, width: float) -> Array:
    return scipy.ndimage.gaussian_filter(np.asarray(image, np.float32), (width, width, 0))


def _stretched(values: Array) -> Array:
    return values / (values.max() or 1)
