"""Requests for every signature at two sizes, each with the result that Python gives."""

import io
from typing import NamedTuple

import imagecodecs
import numpy as np
import scipy.ndimage
import skimage.data
from PIL import Image, ImageOps

import tfunroll
from tfunroll.io.mri import to_kspace
from tfunroll.models.unrolled import contrast_of
from tfunroll.restore.slices import as_channels
from tfunroll.restore.speech import speech_identity
from tfunroll.simulate.masks import as_mask
from tfunroll.simulate.phantoms import phantom
from tfunroll.simulate.scanner import random_coils


class Case(NamedTuple):
    model: str
    signature: str
    inputs: dict
    """One member of a batch."""
    expected: dict | str
    """Outputs by name, or part of the message that refuses the request."""
    tolerance: float = 1e-3
    """Relative to the largest expected value."""


def picture(shape, sigma):
    scene = np.dstack([skimage.data.astronaut()] * 2)[30 : 30 + shape[0], 150:, : shape[2]]
    return np.float32(np.random.default_rng(0).normal(scene[:, : shape[1]], sigma))


def denoising():
    for shape, sigma in [((70, 93, 1), 30), ((3, 5, 2), 0), ((81, 64, 3), -1), ((64, 64, 4), 30)]:
        image = picture(shape, 30).clip(0, 255)
        expected = tfunroll.denoise(image, None if sigma < 0 else sigma, noise="white").image
        yield Case(
            "denoise", "serving_default", {"image": image, "sigma": sigma}, {"image": expected}
        )
    for shape, sigma in [((300, 321, 1), 25), ((200, 200, 3), -1)]:
        inputs = {"image": picture(shape, 25), "sigma": sigma}
        result = tfunroll.denoise(inputs["image"], None if sigma < 0 else sigma)
        low, high = (10 ** (-end / 20) for end in result.risk.interval[::-1])
        figures = {name: getattr(result.risk, name) for name in ("rmse", "rss", "dof", "sigma")}
        # The graph draws another probe.
        yield Case("denoise", "risk", inputs, figures | {"rmse_low": low, "rmse_high": high}, 0.04)
        yield Case("denoise", "risk", inputs, {"image": result.image})
        yield Case("denoise", "client", inputs | {"sigma": result.sigma}, {"image": result.image})
    white = picture((200, 200, 1), 25)
    correlated = scipy.ndimage.gaussian_filter(white, 0.7)
    for image, sigma in [(white, 20), (white.clip(0, 255), 25), (correlated, -1), (white[:4], 25)]:
        yield Case("denoise", "risk", {"image": image, "sigma": sigma}, {"rmse": np.nan})


def inverting():
    for shape, kernel, sigma in [((70, 61, 3), np.eye(5), 3), ((9, 9, 1), np.ones((2, 4)), -1)]:
        image = picture(shape, 3)
        inputs = {"image": image, "sigma": sigma}
        given = None if sigma < 0 else sigma
        tile = {"image": image, "contrast": contrast_of(image[None])[0]}
        result = tfunroll.deblur(image, kernel, given)
        expected = {"image": result.image}
        yield Case("deblur", "serving_default", inputs | {"kernel": kernel}, expected)
        described = {"sigma": result.sigma, "kernel": kernel / kernel.sum()}
        yield Case("deblur", "client", tile | described, expected)
        for name in ["serving_default", "x2", "x3", "x4", "x2_box", "x3_box", "x4_box"]:
            factor, box = int(name[1]) if name[0] == "x" else 2, "box" in name
            result = tfunroll.upscale(
                image, factor, sigma=given, downsampling="box" if box else "bicubic"
            )
            yield Case("upscale", name, inputs, {"image": result.image})
        described = {"sigma": result.sigma, "factor": 4, "box": 1}
        yield Case("upscale", "client", tile | described, {"image": result.image})


def files():
    """A 16-bit grey PNG with alpha, and a colour JPEG that is stored on its side."""
    deep = np.uint16(picture((33, 40, 2), 5).clip(0, 255) * 257)
    exif, jpeg = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.fromarray(np.uint8(picture((30, 21, 3), 5).clip(0, 255))).save(jpeg, "jpeg", exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(jpeg)))
    for file, colours, alpha, sigma in [
        (imagecodecs.png_encode(deep), deep[..., :1], deep[..., 1:], 1300),
        (jpeg.getvalue(), upright, upright[..., :0], 5),
    ]:
        inputs, kernel = {"image_bytes": bytes(file), "sigma": sigma}, np.eye(3)
        for model, more, result in [
            ("denoise", {}, tfunroll.denoise(colours, sigma)),
            ("deblur", {"kernel": kernel}, tfunroll.deblur(colours, kernel, sigma)),
            ("upscale", {"factor": 3}, tfunroll.upscale(colours, 3, sigma=sigma)),
        ]:
            factor = more.get("factor", 1)
            expected = np.dstack([result.image, alpha.repeat(factor, 0).repeat(factor, 1)])
            yield Case(model, "bytes", inputs | more, {"image_bytes": expected}, 0.01)


def mri():
    rng = np.random.default_rng(0)
    for sides, sigma in [((40, 33), -1), ((17, 19), 2e-8)]:
        image, maps = 1e-6 * phantom(40, rng)[: sides[0], : sides[1]], random_coils(3, sides, rng)
        mask = as_mask("poisson:40", sides, rng)
        for name, arrays in {
            "serving_default": {"kspace": to_kspace(image)},
            "multicoil": {"kspace": to_kspace(maps * image), "sensitivities": maps},
        }.items():
            result = tfunroll.reconstruct_mri(mask=mask, sigma=max(sigma, 0) or None, **arrays)
            inputs = {key: as_channels(values) for key, values in arrays.items()}
            inputs |= {"mask": mask, "sigma": sigma}
            yield Case("mri", name, inputs, {"image": as_channels(result.image)})


def speech():
    for name in ("speech-40", "speech-60"):
        decoder = tfunroll.load_model(name)
        for count in (1, 3):
            measured = decoder.measure(np.sin(np.arange(800 * count) ** 1.1 / 9).reshape(-1, 800))
            expected = {"frames": decoder.recover(measured[None])[0]}
            yield Case(name, "recordings", {"measurements": measured}, expected)
            matrix = speech_identity(decoder).encode()
            yield Case(name, "client", {"measurements": measured, "matrix": matrix}, expected)
            alone = {"frames": decoder.recover(measured)[-1]}
            yield Case(name, "serving_default", {"measurements": measured[-1]}, alone)


def refusals():
    grey, kspace = np.ones((8, 8, 1)), np.ones((8, 9, 2))
    huge = imagecodecs.png_encode(np.zeros((4100, 4100), np.uint8))
    for model, name, inputs, message in [
        ("denoise", "serving_default", {"image": np.ones((8, 8, 5))}, "1 to 4 channels"),
        ("denoise", "serving_default", {"image": grey * np.nan}, "NaN"),
        ("denoise", "serving_default", {"image": grey[:0]}, "empty"),
        ("denoise", "serving_default", {"image": grey, "sigma": np.inf}, "sigma must be finite"),
        ("denoise", "risk", {"image": kspace}, "1 or 3 channels"),
        ("denoise", "bytes", {"image_bytes": b"GIF89a"}, "neither PNG nor JPEG"),
        ("denoise", "bytes", {"image_bytes": bytes(huge)}, "over 16,777,216 pixels"),
        ("upscale", "x4", {"image": np.ones((1025, 1024, 1))}, "over 16,777,216 pixels"),
        ("deblur", "serving_default", {"image": grey, "kernel": np.zeros((3, 3))}, "positive sum"),
        ("mri", "serving_default", {"kspace": kspace, "mask": np.ones((9, 8))}, "mask must have"),
        ("mri", "serving_default", {"kspace": grey, "mask": grey[..., 0]}, "axis of 2"),
    ]:
        yield Case(model, name, {"sigma": 1} | inputs, message)
    yield Case("speech-40", "serving_default", {"measurements": np.ones(480)}, "320 values")


def all_cases():
    return [
        case for kind in (denoising, inverting, files, mri, speech, refusals) for case in kind()
    ]


def batch_of(case, size):
    return {
        name: np.array([values] * size, object if isinstance(values, bytes) else np.float32)
        for name, values in case.inputs.items()
    }


def check(case, answer):
    """`answer` is a batch of outputs, or a message."""
    where = f"{case.model} {case.signature}"
    if isinstance(case.expected, str) or isinstance(answer, str):
        assert isinstance(answer, str) and str(case.expected) in answer, f"{where}: {answer}"
        return
    for name, expected in case.expected.items():
        served = answer[name if len(answer) > 1 else next(iter(answer))][-1]
        if name == "image_bytes":
            served = imagecodecs.png_decode(served)
            assert served.dtype == expected.dtype
        tolerance = case.tolerance * np.nan_to_num(np.abs(expected).max())
        np.testing.assert_allclose(
            np.float64(served), expected, 0, tolerance, err_msg=f"{where} {name}"
        )
