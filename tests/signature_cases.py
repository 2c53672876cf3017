"""Requests for every signature at two sizes, each with the result that Python gives."""

import io
from typing import NamedTuple

import imagecodecs
import numpy as np
import skimage.data
from pictures import beads
from PIL import Image, ImageOps

import tfunroll
from tfunroll.io.mri import to_kspace
from tfunroll.models.folder import cached_model
from tfunroll.models.unrolled import contrast_of
from tfunroll.restore.mri.encoding import Encoding
from tfunroll.restore.mri.samplings import Cartesian, Nufft
from tfunroll.restore.mri.slices import as_channels
from tfunroll.restore.mri.solvers import by_network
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


def flawed(shape):
    """Photon noise, with stripes, a hot pixel and gaps."""
    rng = np.random.default_rng(0)
    image = np.float32(rng.poisson(picture(shape, 0) + 9) + rng.normal(0, 5, (shape[0], 1, 1)))
    image[40, 40], image[:9, :9], image[20, 30] = 3000, -9999, np.nan
    return image


def denoising():
    stains = np.dstack([beads(30, 900, 2, np.random.default_rng(at), 64) for at in range(3)])
    for image, sigma in [
        (picture((70, 93, 1), 30).clip(0, 255), 30),
        (picture((3, 5, 2), 30), 0),
        (picture((64, 64, 4), 30).clip(0, 255), 30),
        (flawed((81, 64, 3)), -1),
        (np.float32(np.random.default_rng(0).poisson(stains + 3)), -1),
        (picture((50, 60, 1), 20).repeat(3, axis=-1), -1),
    ]:
        expected = {"image": tfunroll.denoise(image, None if sigma < 0 else sigma).image}
        yield Case("denoise", "serving_default", {"image": image, "sigma": sigma}, expected, 1e-4)
    for image, sigma in [
        (picture((200, 221, 1), 25), 25),
        (picture((120, 120, 3), 25), -1),
        (flawed((200, 200, 1)), -1),
    ]:
        inputs, result = (
            {"image": image, "sigma": sigma},
            tfunroll.denoise(image, None if sigma < 0 else sigma),
        )
        low, high = (10 ** (-end / 20) for end in result.risk.interval[::-1])
        names = "rmse", "rss", "dof", "sigma", "error_map"
        figures = {name: getattr(result.risk, name) for name in names} | {"image": result.image}
        yield Case("denoise", "risk", inputs, figures | {"rmse_low": low, "rmse_high": high}, 0.01)
        if np.isfinite(image).all():
            tile = {"image": image, "noise": result.noise[0].profile.packed()}
            yield Case("denoise", "client", tile, {"image": result.image})
    white = picture((200, 200, 1), 25)
    for image, sigma in [(white, 20), (white.clip(0, 255), 25), (white[:4, :4], -1)]:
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
        result = tfunroll.upscale(image, 2, sigma=given)
        yield Case("upscale", "serving_default", inputs, {"image": result.image})
        described = {"sigma": result.sigma, "factor": 2, "box": 0}
        yield Case("upscale", "client", tile | described, {"image": result.image})
    # All six differ from the default in two constants, and each takes seconds to start.
    for name in ["x4", "x3_box"]:
        for image in picture((30, 21, 1), 3), picture((9, 9, 1), 3):
            method = "box" if "box" in name else "bicubic"
            result = tfunroll.upscale(image, int(name[1]), sigma=3, downsampling=method)
            yield Case("upscale", name, {"image": image, "sigma": 3}, {"image": result.image})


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
            result = tfunroll.reconstruct_mri(
                mask=mask, sigma=max(sigma, 0), fallback=False, **arrays
            )
            inputs = {key: as_channels(values) for key, values in arrays.items()}
            inputs |= {"mask": mask, "sigma": sigma}
            yield Case("mri", name, inputs, {"image": as_channels(result.image)})
        # Two sets off the grid, and then one on it.
        sets = np.array([maps, maps[::-1] / 2] if sigma < 0 else [maps])
        sampling = Cartesian(mask)
        if sigma < 0:
            sampling = Nufft(sampling.positions * 0.97, sides, sampling.readouts)
        encoding = Encoding(sampling, sets)
        samples = sampling.forward(1e6 * maps * image)
        inputs = {"gridded": encoding.gridded(samples), "maps": sets}
        inputs = {key: as_channels(values) for key, values in inputs.items()}
        expected = {"image": as_channels(by_network(cached_model("mri"), encoding, samples))}
        yield Case("mri", "client", inputs | {"response": sampling.response}, expected)


def speech():
    name = "speech-40"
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
        tolerance = case.tolerance * np.abs(np.nan_to_num(expected)).max()
        np.testing.assert_allclose(
            np.float64(served), expected, 0, tolerance, err_msg=f"{where} {name}"
        )
