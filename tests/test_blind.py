import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
import skimage.data
from click.testing import CliRunner
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio as psnr

import tfunroll
from tfunroll.cli import main
from tfunroll.restore.blind import estimate_kernel
from tfunroll.restore.window import WINDOW, richest_window
from tfunroll.simulate.kernels import as_kernel, shake

SHARP = skimage.data.camera()[50:242, 130:322]


def blurred(kernel, rng):
    exact = scipy.ndimage.convolve(skimage.data.camera()[30:262, 110:342] / 1, as_kernel(kernel))
    return np.uint8(np.rint(rng.normal(exact, 1).clip(0, 255)))[20:-20, 20:-20]


def likeness(first, second):
    """The best correlation over all shifts."""
    return scipy.signal.correlate(first, second).max() / np.sqrt(
        np.sum(first**2) * np.sum(second**2)
    )


@pytest.mark.parametrize("kernel", ["disk:4", shake(17, np.random.default_rng(8))])
def test_it_finds_defocus_and_shake(kernel, rng):
    found = estimate_kernel(blurred(kernel, rng)[..., None])
    assert found.min() >= 0 and found.sum() == pytest.approx(1)
    assert likeness(found, as_kernel(kernel)) > 0.8


def test_each_page_has_its_own_kernel_and_a_sharp_one_stays(rng):
    stack = np.array([blurred("motion:13,40", rng), SHARP])
    result = tfunroll.deblur(stack, stack_axis=0)
    assert psnr(SHARP, result.image[0]) > psnr(SHARP, stack[0]) + 2
    np.testing.assert_array_equal(result.image[1], SHARP)
    assert likeness(result.kernel[0], as_kernel("motion:13,40")) > 0.8
    assert result.kernel[1].max() == 1
    assert result.risk.measurement_rmse is None and "fitted" in result.risk.reason


@pytest.mark.parametrize(
    "image",
    [
        skimage.data.brick()[:160, :160],
        skimage.data.page()[:, :200],
        skimage.data.astronaut()[:160, 150:310],
        np.random.default_rng(0).normal(size=(130, 130)),
        np.ones((130, 130)),
        np.eye(9),
    ],
)
def test_a_picture_without_blur_comes_back_as_it_was(image):
    result = tfunroll.deblur(image)
    np.testing.assert_array_equal(result.image, image)
    assert result.kernel.tolist() == [[1]]


def test_a_large_picture_is_studied_where_its_edges_are():
    wide = np.zeros((100, 3 * WINDOW, 1))
    wide[:, 1500:1692, 0] = SHARP[:100]
    assert richest_window(wide).sum() == wide.sum()


@pytest.mark.parametrize("name", ["kernel.png", "kernel.npy"])
def test_the_command_saves_a_kernel_that_it_can_read(name, tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    given = blurred("motion:9", rng)[:128, :128]
    Image.fromarray(given).save("in.png")
    run = CliRunner().invoke(main, f"deblur in.png -o out.png --save-kernel {name}")
    assert run.exit_code == 0, run.output
    np.testing.assert_allclose(as_kernel(name), estimate_kernel(given[..., None]), atol=1e-5)
    assert np.any(np.array(Image.open("out.png")) != given)
