import io

import numpy as np
import pytest
import scipy.ndimage
import skimage.restoration
from PIL import Image

import tfunroll
from tfunroll.models.folder import cached_model
from tfunroll.operators import OpenBlur
from tfunroll.restore.deblurring import deblurring
from tfunroll.restore.misfit import non_negative
from tfunroll.simulate.kernels import as_kernel, shake
from tfunroll.simulate.sensors import as_jpeg

SHAKE = shake(13, np.random.default_rng(1234))
INNER = np.s_[16:-16, 16:-16]


@pytest.fixture
def sharp(camera):
    return camera[20:180, 60:220]


def blur(image, kernel):
    return scipy.ndimage.convolve(image, as_kernel(kernel), mode="wrap", axes=(0, 1))


def psnr(image, truth):
    return 10 * np.log10(255**2 / np.mean((image - truth) ** 2))


@pytest.mark.parametrize("kernel", ["gaussian:1.6", "disk:3", "motion:15,30", SHAKE])
def test_it_beats_wiener_and_needs_no_wrapping(kernel, sharp, rng):
    blurred = rng.normal(blur(sharp, kernel), 2)
    wiener = max(
        psnr(skimage.restoration.wiener(blurred, as_kernel(kernel), weight, clip=False), sharp)
        for weight in (0.001, 0.003, 0.01, 0.03)
    )
    simulated, circular = (
        tfunroll.deblur(blurred, kernel, 2, "circular", model).image
        for model in (None, cached_model("deblur"))
    )
    assert psnr(simulated, sharp) > psnr(circular, sharp) > wiener + 1.5
    cropped = tfunroll.deblur(blurred[INNER], kernel)
    assert cropped.sigma == pytest.approx(2, rel=0.06)
    ours, truth = cropped.image, sharp[INNER]
    assert psnr(ours[INNER], truth[INNER]) > psnr(circular[INNER][INNER], truth[INNER]) - 0.7
    rim = np.pad(np.zeros((120, 120), bool), 4, constant_values=True)
    assert psnr(ours[rim], truth[rim]) > psnr(blurred[INNER][rim], truth[rim]) + 1


@pytest.mark.parametrize("sigma", [0, 25])
def test_any_noise_level_in_colour(sigma, astronaut, rng):
    blurred, sharp = (
        rng.normal(blur(astronaut, SHAKE), sigma)[64:192, 64:192],
        astronaut[64:192, 64:192],
    )
    assert psnr(tfunroll.deblur(blurred, SHAKE).image, sharp) > psnr(blurred, sharp) + 4


@pytest.mark.parametrize("kernel", ["gaussian:1.6", "motion:7,30"])
def test_point_sources_do_not_pass_for_noise(kernel, rng):
    beads = 20 + 2000.0 * (rng.random((128, 128)) < 0.005)
    blurred = rng.normal(blur(beads, kernel), 2)
    result = tfunroll.deblur(blurred, kernel)
    assert result.sigma == pytest.approx(2, rel=0.2)
    told = tfunroll.deblur(blurred, kernel, 2).image
    assert psnr(result.image, beads) > max(psnr(told, beads) - 0.7, psnr(blurred, beads) + 1)


def test_jpeg_errors_are_not_amplified(sharp, rng):
    file = io.BytesIO()
    Image.fromarray(rng.normal(blur(sharp, "gaussian:1.6"), 1).clip(0, 255).astype(np.uint8)).save(
        file, "JPEG"
    )
    blurred = np.asarray(Image.open(file))[INNER]
    result = tfunroll.deblur(blurred, "gaussian:1.6")
    assert psnr(result.image, sharp[INNER]) > psnr(blurred, sharp[INNER]) + 1
    assert result.risk.measurement_rmse is None and "JPEG" in result.risk.reason


@pytest.mark.parametrize("boundary", ["open", "circular"])
def test_an_even_kernel_is_centred_as_scipy_centres_it(boundary, sharp):
    kernel = np.array([[6.0, 1, 0, 0], [0, 2, 0, 1]])
    restored = tfunroll.deblur(blur(sharp, kernel), kernel, 0.5, boundary).image
    assert psnr(restored[INNER], sharp[INNER]) > 40


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (2, 3, 2), (17, 19, 4)])
@pytest.mark.parametrize("boundary", ["open", "circular"])
def test_any_shape_and_type_comes_back(shape, boundary, rng):
    image = blur(rng.integers(20_000, 30_000, shape, np.uint16), "gaussian:1.6")
    result = tfunroll.deblur(image, "gaussian:1.6", boundary=boundary)
    assert (result.image.shape, result.image.dtype) == (shape, np.uint16)
    assert result.image.mean() == pytest.approx(image.mean(), rel=0.1)
    assert result.risk.psnr is None


@pytest.mark.parametrize("scale", [1e-7, 1e5])
def test_units_and_offset_do_not_matter(scale, sharp, rng):
    blurred = rng.normal(blur(sharp, SHAKE), 2)[:80, :80]
    moved = tfunroll.deblur((blurred + 500) * scale, SHAKE * 9).image / scale - 500
    np.testing.assert_allclose(moved, tfunroll.deblur(blurred, SHAKE).image, atol=0.3)


@pytest.mark.parametrize("boundary", ["open", "circular"])
def test_tiles_leave_no_seam(boundary, camera, rng):
    sharp = camera[40:140, :, None]
    blurred = rng.normal(blur(sharp, SHAKE), 2).astype(np.float32)
    if boundary == "open":
        sharp, blurred = sharp[INNER], blurred[INNER]
    whole, tiled = (
        deblurring(cached_model("deblur"), as_kernel(SHAKE), boundary, tile).solver(blurred, 2)(
            blurred
        )[0]
        for tile in (768, 112)
    )
    assert not np.array_equal(whole, tiled)
    # Where a circular picture wraps, a tile sees an edge and the whole sees its border.
    scored = INNER if boundary == "circular" else np.s_[:]
    whole, tiled, sharp = whole[scored], tiled[scored], sharp[scored]
    # Each tile judges its own residual and has its own grid, so results differ a little everywhere.
    with_tiles, without = (np.sqrt(np.mean((x - sharp) ** 2, axis=0)) for x in (tiled, whole))
    assert np.max(with_tiles / without) < 1.35
    assert psnr(tiled, sharp) > psnr(whole, sharp) - 0.05


@pytest.mark.parametrize(("sigma", "method"), [(3, "SURE"), (None, "DOF identity")])
def test_the_risk_is_that_of_the_measurement_alone(sigma, method, camera, rng):
    exact = blur(camera, "gaussian:1.6")
    result = tfunroll.deblur(rng.normal(exact, 3), "gaussian:1.6", sigma, "circular")
    risk, error = result.risk, blur(result.image, "gaussian:1.6") - exact
    assert risk.method == method
    assert risk.measurement_rmse == pytest.approx(np.sqrt(np.mean(error**2)), rel=0.12)
    assert risk.psnr is risk.rmse is risk.interval is risk.error_map is None and risk.reason


def test_a_stack_is_restored_plane_by_plane_and_as_by_its_operator(sharp, rng):
    stack = rng.normal(blur(sharp, SHAKE), 2)[:96, :64].reshape(2, 48, 64)
    restored = tfunroll.deblur(stack, SHAKE, stack_axis=0).image
    np.testing.assert_array_equal(restored[1], tfunroll.deblur(stack[1], SHAKE).image)
    general = tfunroll.reconstruct(stack[1], OpenBlur(SHAKE), "deblur").image
    assert psnr(general, restored[1]) > 35


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kernel": np.ones((64, 64))}, "larger than the image"),
        ({"boundary": "mirror"}, "open or circular"),
        ({"sigma": -1}, "sigma must be"),
        ({"model": "denoise"}, "trained to denoise"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(tfunroll.InputError, match=message):
        tfunroll.deblur(np.eye(20), **{"kernel": "disk:2"} | changes)


def photographed(light, kernel, rng):
    """Blurred as light, then clipped, gamma-coded and compressed."""
    coded = blur(light, kernel).clip(0, 1) ** (1 / 2.2)
    return np.uint8(np.rint(255 * as_jpeg(rng.normal(coded, 0.005), 90, rng)))[INNER]


@pytest.mark.parametrize(("kernel", "lamps", "gain"), [("disk:3", 0, 2), (SHAKE, 4, 4)])
def test_it_sees_through_a_cameras_gamma_and_blown_lights(kernel, lamps, gain, astronaut, rng):
    light = (astronaut[40:200, 48:208] / 255) ** 2.2 / (1 + lamps / 4)
    for row, column in rng.integers(24, 136, (lamps, 2)):
        light[row : row + 3, column : column + 3] = 30, 25, 10
    given, truth = photographed(light, kernel, rng), 255 * light.clip(0, 1)[INNER] ** (1 / 2.2)
    assert psnr(tfunroll.deblur(given, kernel).image, truth) > psnr(given, truth) + gain


@pytest.mark.parametrize(
    ("true", "told"), [("disk:3", "disk:3.6"), ("motion:13,30", "motion:15,35")]
)
def test_a_misjudged_kernel_does_no_harm(true, told, sharp, rng):
    given, truth = rng.normal(blur(sharp, true), 1)[INNER], sharp[INNER]
    assert psnr(tfunroll.deblur(given, told).image, truth) > psnr(given, truth)


@pytest.mark.parametrize(("width", "photons"), [(1.1, 5000), (1.8, 40_000)])
def test_spots_keep_their_light(width, photons, rng):
    points = np.zeros((96, 96))
    points[12::24, 12::24] = photons * rng.uniform(0.5, 1, (4, 4))
    counts = np.uint16(50 + rng.poisson(blur(points, f"gaussian:{width}") + 10))
    restored = tfunroll.deblur(counts, f"gaussian:{width}").image
    assert restored.max() > 2 * counts.max()
    assert np.sum(restored - 60.0) == pytest.approx(points.sum(), rel=0.05)


def test_cutting_off_negative_values_adds_no_light(rng):
    image = np.pad(rng.normal(1, 1, (30, 30, 1)), [(12, 12), (12, 12), (0, 0)]).astype("f")
    cut = np.asarray(non_negative(image))
    assert cut.min() == 0 and cut.sum() == pytest.approx(image.sum(), rel=1e-4)
