import numpy as np
import pytest
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio
from skimage.transform import downscale_local_mean

import tfunroll
from tfunroll.models.folder import cached_model
from tfunroll.restore.upscaling import upscaling


@pytest.fixture
def sharp(camera):
    return camera[:192, 60:228]


def resize(image, factor):
    size = [round(side * factor) for side in image.shape[::-1]]
    return np.asarray(Image.fromarray(np.float32(image)).resize(size, Image.Resampling.BICUBIC))


def psnr(image, truth):
    return peak_signal_noise_ratio(np.float64(truth), np.float64(image), data_range=255)


@pytest.mark.parametrize("factor", [2, 3, 4])
@pytest.mark.parametrize("downsampling", ["bicubic", "box"])
def test_it_beats_bicubic_interpolation(factor, downsampling, sharp):
    box = downsampling == "box"
    small = downscale_local_mean(sharp, factor) if box else resize(sharp, 1 / factor)
    restored = tfunroll.upscale(small, factor, downsampling=downsampling).image
    assert psnr(restored, sharp) > psnr(resize(small, factor), sharp) + 1.2


def test_colour_gains_too(astronaut):
    sharp = astronaut[64:192, 64:192]
    small = np.dstack([resize(plane, 1 / 2) for plane in np.moveaxis(sharp, -1, 0)])
    bicubic = np.dstack([resize(plane, 2) for plane in np.moveaxis(small, -1, 0)])
    restored = tfunroll.upscale(small.round().clip(0, 255).astype(np.uint8), 2).image
    assert psnr(restored, sharp) > psnr(bicubic, sharp) + 1.5


def test_noise_is_found_removed_and_measured(camera, rng):
    exact = downscale_local_mean(camera, 2)
    noisy = rng.normal(exact, 10)
    result = tfunroll.upscale(noisy, 2, downsampling="box")
    assert result.sigma == pytest.approx(10, rel=0.06)
    assert psnr(result.image, camera) > psnr(resize(noisy, 2), camera) + 2
    error = np.sqrt(np.mean((downscale_local_mean(result.image, 2) - exact) ** 2))
    assert result.risk.measurement_rmse == pytest.approx(error, rel=0.15)
    assert result.risk.psnr is None


def test_without_noise_the_residual_is_the_error(sharp):
    small = downscale_local_mean(sharp, 4)
    result = tfunroll.upscale(small, 4, sigma=0, downsampling="box")
    error = np.sqrt(np.mean((downscale_local_mean(result.image, 4) - small) ** 2))
    assert result.risk.measurement_rmse == pytest.approx(error, rel=0.01)
    assert tfunroll.upscale(small, 4, sigma=10).risk.measurement_rmse is None


@pytest.mark.parametrize(
    ("shape", "axes", "expected"),
    [
        ((1, 1), {}, (3, 3)),
        ((1, 5, 2), {}, (3, 15, 2)),
        ((4, 7, 5), {"channel_axis": 0}, (4, 21, 15)),
        ((5, 2, 7), {"stack_axis": -2}, (15, 2, 21)),
    ],
)
def test_only_the_sides_grow(shape, axes, expected, rng):
    image = rng.integers(-20_000, -10_000, shape, np.int16)
    restored = tfunroll.upscale(image, 3, **axes).image
    assert (restored.shape, restored.dtype) == (expected, np.int16)
    assert restored.mean() == pytest.approx(image.mean(), rel=0.02)


def test_grey_saved_as_rgba_stays_grey_and_opaque(sharp):
    grey = sharp[:40, :40].astype(np.uint8)
    restored = tfunroll.upscale(np.dstack([grey] * 3 + [0 * grey + 255]), 2).image
    expected = tfunroll.upscale(grey, 2).image
    np.testing.assert_array_equal(restored, np.dstack([expected] * 3 + [0 * expected + 255]))


@pytest.mark.parametrize("scale", [1e-7, 1e5])
def test_units_and_offset_do_not_matter(scale, sharp):
    moved = tfunroll.upscale((sharp[:48, :48] + 500) * scale, 2).image / scale - 500
    np.testing.assert_allclose(moved, tfunroll.upscale(sharp[:48, :48], 2).image, atol=0.1)


def test_tiles_leave_no_seam(camera):
    small = camera[60:100, :160, None]
    whole, tiled = (
        upscaling(cached_model("upscale"), 3, "bicubic", tile).solver(small, 0)(small)[0]
        for tile in (768, 150)
    )
    assert 0 < np.abs(whole - tiled).max() < 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"factor": 5}, "2, 3 or 4"),
        ({"factor": 2.5}, "2, 3 or 4"),
        ({"downsampling": "lanczos"}, "bicubic or box"),
        ({"model": "deblur"}, "trained to deblur"),
        ({"image": np.broadcast_to(np.uint8(0), (6000, 6000)), "factor": 4}, "more than"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(tfunroll.InputError, match=message):
        tfunroll.upscale(**{"image": np.eye(4), "factor": 2} | changes)
