import numpy as np
import pytest
import skimage.restoration
import tensorflow as tf
from click.testing import CliRunner
from pictures import rmse
from PIL import Image

import tfunroll
from tfunroll.cli import main
from tfunroll.simulate.holes import random_mask


@pytest.fixture
def scene(camera):
    return camera[20:148, 60:188]


@pytest.fixture
def scratches():
    rows, columns = np.indices((128, 128))
    return (rows + 2 * columns) % 41 < 5


def test_it_beats_biharmonic_inpainting_and_keeps_the_rest(scene, scratches, rng):
    for missing in scratches, rng.random(scene.shape) < 0.6:
        filled = tfunroll.inpaint(np.where(missing, np.nan, scene), missing).image
        np.testing.assert_array_equal(filled[~missing], scene[~missing])
        classical = skimage.restoration.inpaint_biharmonic(scene, missing)
        assert rmse(filled, scene) < rmse(classical, scene)


def test_what_lies_under_the_mask_has_no_effect(scene, scratches):
    black, white = (np.uint16(np.where(scratches, x, 200 * scene)) for x in (0, 65535))
    first, second = (tfunroll.inpaint(x, scratches).image for x in (black, white))
    np.testing.assert_array_equal(first, second)
    assert first.dtype == np.uint16


def test_sigma_removes_the_noise_of_the_rest(scene, scratches, rng):
    result = tfunroll.inpaint(rng.normal(scene, 15), scratches, 15)
    assert rmse(result.image[~scratches], scene[~scratches]) < 10
    assert result.risk.psnr is None and "gaps" in result.risk.reason


def test_the_command_takes_a_mask_that_was_saved_as_jpeg(scene, scratches, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    damaged = np.uint8(np.where(scratches, 255, scene))
    Image.fromarray(damaged).save("in.png")
    Image.fromarray(np.uint8(255 * scratches)).convert("RGB").save("mask.jpg", quality=90)
    run = CliRunner().invoke(main, ["inpaint", "in.png", "--mask", "mask.jpg", "-o", "out.png"])
    assert run.exit_code == 0, run.output
    np.testing.assert_array_equal(Image.open("out.png"), tfunroll.inpaint(damaged, scratches).image)


def test_it_trains_and_exports(scene, scratches, tmp_path):
    small = {"width": 4, "iterations": 1, "patch_size": 24, "verbose": False}
    model = tfunroll.fit([np.uint8(scene)], task="inpaint", steps=5, out=tmp_path, **small)
    inputs = {"image": scene[..., None], "mask": scratches, "sigma": 0}
    served = tf.saved_model.load(str(tmp_path / "1")).signatures["serving_default"]
    answer = served(**{name: tf.constant(np.float32([x])) for name, x in inputs.items()})
    expected = tfunroll.inpaint(scene, scratches, model=model).image
    np.testing.assert_allclose(answer["image"][0, ..., 0], expected, atol=0.5)


def test_simulated_masks_have_gaps_and_known_pixels(rng):
    shares = [random_mask(64, rng).mean() for _ in range(50)]
    assert min(shares) > 0.1 and np.median(shares) < 0.95


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mask": np.eye(5)}, "the image's shape"),
        ({"mask": np.ones((8, 8))}, "every pixel"),
        ({"image": np.full((8, 8), np.nan)}, "NaN"),
        ({"model": "upscale"}, "trained to upscale"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(tfunroll.InputError, match=message):
        tfunroll.inpaint(**{"image": np.eye(8)[::-1], "mask": np.eye(8)} | changes)
