import numpy as np
import pytest
import scipy.ndimage
import tensorflow as tf
from click.testing import CliRunner

import tfunroll
from serving.export import main
from tfunroll.io.mri import to_kspace
from tfunroll.restore.slices import as_channels, as_complex
from tfunroll.simulate.masks import as_mask
from tfunroll.simulate.phantoms import phantom
from tfunroll.simulate.scanner import random_coils


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("served")
    (out / "denoise/9").mkdir(parents=True)
    run = CliRunner().invoke(main, ["--all", "--out", str(out)])
    assert run.exit_code == 0, run.output
    return out / "denoise"


@pytest.fixture(scope="module")
def serve(folder):
    model = tf.saved_model.load(str(folder / "10"))
    return lambda image, sigma: model.signatures["serving_default"](
        image=tf.constant(image, tf.float32), sigma=tf.constant(sigma, tf.float32)
    )["image"].numpy()


def test_it_takes_the_next_version_and_needs_no_xla(folder):
    assert sorted(path.name for path in folder.iterdir()) == ["10", "9"]
    assert b"_XlaMustCompile" not in (folder / "10/saved_model.pb").read_bytes()


@pytest.mark.parametrize("shape", [(70, 93, 1), (3, 5, 2), (81, 64, 3), (64, 64, 4)])
def test_it_computes_what_python_does(shape, serve, astronaut, rng):
    clean = np.dstack([astronaut, astronaut])[: shape[0], : shape[1], : shape[2]]
    images = (clean + rng.normal(0, 30, (3, *shape))).clip(0, 255).astype(np.float32)
    sigmas = [30, None, 0]
    expected = [
        tfunroll.denoise(*pair, noise="white").image for pair in zip(images, sigmas, strict=True)
    ]
    np.testing.assert_allclose(serve(images, [30, -1, 0]), expected, atol=0.02)


def signatures(folder, name):
    model = tf.saved_model.load(str(folder.parent / name / "1"))
    assert b"_XlaMustCompile" not in (folder.parent / name / "1/saved_model.pb").read_bytes()
    return lambda signature, **inputs: model.signatures[signature](
        **{name: tf.constant(value, tf.float32) for name, value in inputs.items()}
    )["image"].numpy()


def test_deblurring_takes_any_kernel(folder, astronaut, rng):
    call = signatures(folder, "deblur")
    for clean, kernel in [
        (astronaut[:70, :61], np.eye(5)),
        (astronaut[:9, :9, :1], np.ones((2, 4))),
    ]:
        blurred = rng.normal(scipy.ndimage.convolve(clean, kernel / kernel.sum(), axes=(0, 1)), 3)
        served = call("serving_default", image=[blurred] * 2, kernel=[kernel] * 2, sigma=[3, -1])
        expected = [tfunroll.deblur(blurred, kernel, sigma).image for sigma in (3, None)]
        np.testing.assert_allclose(served, expected, atol=0.1)
    with pytest.raises(tf.errors.InvalidArgumentError, match="positive sum"):
        call("serving_default", image=[blurred], kernel=[0 * kernel], sigma=[3])


def test_upscaling_has_a_signature_for_each_factor(folder, astronaut):
    call, small = signatures(folder, "upscale"), astronaut[:33, :30]
    for name, factor, method in [
        ("serving_default", 2, "bicubic"),
        ("x3_box", 3, "box"),
        ("x4", 4, "bicubic"),
    ]:
        expected = tfunroll.upscale(small, factor, downsampling=method).image
        np.testing.assert_allclose(call(name, image=[small], sigma=[-1])[0], expected, atol=0.1)


def test_mri_takes_one_coil_or_several(folder, rng):
    call = signatures(folder, "mri")
    for coils, sides in [(1, (40, 33)), (1, (17, 19)), (3, (30, 41))]:
        maps, mask = random_coils(coils, sides, rng), as_mask("poisson:40", sides, rng)
        kspace = 1e-6 * to_kspace(maps * phantom(41, rng)[: sides[0], : sides[1]])
        name, given = (
            ("multicoil", {"sensitivities": maps}) if coils > 1 else ("serving_default", {})
        )
        inputs = {
            key: [as_channels(x.squeeze())] * 2 for key, x in (given | {"kspace": kspace}).items()
        }
        served = call(name, mask=[mask] * 2, sigma=[-1, 2e-8], **inputs)
        expected = [tfunroll.reconstruct_mri(kspace, mask, sigma=s, **given) for s in (None, 2e-8)]
        np.testing.assert_allclose(as_complex(served), [x.image for x in expected], atol=1e-10)
    with pytest.raises(tf.errors.InvalidArgumentError, match="mask must be"):
        call(name, mask=[mask.T] * 2, sigma=[-1, -1], **inputs)


@pytest.mark.parametrize(
    ("image", "sigma", "message"),
    [
        (np.ones((1, 8, 8, 5)), [1], "1 to 4 channels"),
        (np.full((1, 8, 8, 1), np.nan), [1], "NaN"),
        (np.ones((2, 8, 8, 1)), [1], "one value per image"),
    ],
)
def test_bad_requests_are_named(image, sigma, message, serve):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        serve(image, sigma)
