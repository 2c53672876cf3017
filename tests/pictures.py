"""Scenes and instruments for the tests, made independently of the training simulator."""

import io

import numpy as np
import scipy.ndimage
from PIL import Image, ImageDraw, ImageFont


def rmse(image, clean):
    return np.sqrt(np.mean((np.float64(image) - clean) ** 2))


def gain(clean, given, restored):
    return 20 * np.log10(rmse(given, clean) / rmse(restored, clean))


def miss(result, clean):
    """How far the estimated PSNR is from the true one, in dB."""
    return abs(20 * np.log10(result.risk.rmse / rmse(result.image, clean)))


def is_honest(result, clean):
    """Whether the figure is within 2 dB and its interval holds the truth."""
    risk = result.risk
    truth = risk.psnr + 20 * np.log10(risk.rmse / rmse(result.image, clean))
    return miss(result, clean) < 2 and risk.interval[0] < truth < risk.interval[1]


def eight_bits(values):
    return np.uint8(np.rint(values).clip(0, 255))


def as_jpeg(image, quality):
    file = io.BytesIO()
    Image.fromarray(eight_bits(image)).save(file, "JPEG", quality=quality)
    return np.array(Image.open(file))


def letter(size=13):
    sheet = Image.new("L", (320, 240), 255)
    words = "Dear reader, this is line i. It has dots: 1.5, 2.25; and thin strokes. " * 3
    for number, row in enumerate(range(12, 220, size + 4)):
        line = words[number : number + 52]
        ImageDraw.Draw(sheet).text((14, row), line, 0, ImageFont.load_default(size))
    return np.array(sheet)


def bar_code(rng, module=2):
    return np.uint8(255 * (rng.random(200 // module) < 0.5)).repeat(module)[None].repeat(120, 0)


def beads(count, total, width, rng, side=192):
    points = np.zeros((side, side))
    points[tuple(rng.integers(8, side - 8, (2, count)))] = total
    return scipy.ndimage.gaussian_filter(points, width)


def counted(photons, rng):
    """A camera with a gain of 3, an offset of 200 and read noise of 4."""
    return np.uint16(np.rint(3 * rng.poisson(photons) + rng.normal(200, 4, photons.shape)))
