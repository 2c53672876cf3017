from dataclasses import replace

import numpy as np
import pytest
import scipy.stats
from skimage.metrics import peak_signal_noise_ratio
from skimage.restoration import denoise_nl_means

import tfunroll
from tfunroll.evaluation.denoising import noisy_copies
from tfunroll.io.sources import list_sources, read_planes
from tfunroll.models.card import Card
from tfunroll.noise.clipping import undo_clipping
from tfunroll.noise.removal import local_denoiser
from tfunroll.training.images.supervised import Supervised


def psnr(image, clean):
    return peak_signal_noise_ratio(clean, np.float32(image), data_range=255)


@pytest.fixture
def noisy(camera, rng):
    return camera[:64, 100:180] + rng.normal(0, 10, (64, 80)).astype(np.float32)


@pytest.mark.parametrize("sigma", [3, 25, 70])
def test_it_beats_non_local_means_with_sigma_known_or_not(sigma, camera, rng):
    noisy = camera + rng.normal(0, sigma, camera.shape)
    known, blind = tfunroll.denoise(noisy, sigma), tfunroll.denoise(noisy)
    peer = denoise_nl_means(noisy, h=0.6 * sigma, sigma=sigma)
    assert psnr(known.image, camera) > psnr(peer, camera) + 0.5
    assert psnr(blind.image, camera) > psnr(known.image, camera) - 0.1
    assert (known.sigma, blind.sigma) == (sigma, pytest.approx(sigma, rel=0.06))


def test_colour_is_better_together_than_channel_by_channel(astronaut, rng):
    noisy = astronaut + rng.normal(0, 25, astronaut.shape)
    together, apart = tfunroll.denoise(noisy, 25), tfunroll.denoise(noisy, 25, stack_axis=2)
    assert psnr(together.image, astronaut) > psnr(apart.image, astronaut) + 1


@pytest.mark.parametrize("sigma", [1e-4, 0.01, 0.3])
def test_faint_noise_costs_no_detail(sigma, camera, rng):
    noisy = camera + rng.normal(0, sigma, camera.shape)
    assert np.std(tfunroll.denoise(noisy, sigma).image - camera) < 1.1 * sigma


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [
        *[("u1", 0.8, 20), ("u2", 200, 3000), (">u2", 10, 500), ("i2", 50, -6000)],
        *[("i4", 1e5, 0), ("f2", 1 / 255, 0), ("f4", 1e-7, 0), ("f8", 1e5, 0)],
    ],
)
def test_type_and_units_are_kept(dtype, scale, offset, noisy):
    stored = noisy.astype(float) * scale + offset
    stored = (stored if "f" in dtype else stored.round()).astype(dtype)
    before = stored.copy()
    result, expected = tfunroll.denoise(stored), tfunroll.denoise(noisy)
    assert result.image.dtype == stored.dtype
    assert result.sigma / scale == pytest.approx(expected.sigma, rel=0.03)
    assert np.std((result.image.astype(float) - offset) / scale - expected.image) < 0.6
    np.testing.assert_array_equal(stored, before)


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (2, 3, 1), (7, 5, 2), (17, 19, 3), (33, 9, 4)])
@pytest.mark.parametrize("sigma", [None, 0.1])
def test_any_size_comes_back(shape, sigma, rng):
    result = tfunroll.denoise(rng.normal(0.5, 0.1, shape), sigma)
    assert result.image.shape == shape
    assert np.abs(result.image - 0.5).max() < 0.5
    assert (result.risk.psnr is None) <= bool(result.risk.reason)


def test_nothing_is_shifted():
    image = np.zeros((37, 41), np.float32)
    image[20, 13] = 100
    denoised = tfunroll.denoise(image, 1).image
    assert np.unravel_index(denoised.argmax(), image.shape) == (20, 13)


def test_stacks_and_other_layouts_are_restored_plane_by_plane(noisy):
    colour = np.stack([noisy, noisy[::-1], noisy[:, ::-1]], axis=-1)
    expected = tfunroll.denoise(colour, 10).image
    first = tfunroll.denoise(np.moveaxis(colour, -1, 0), 10, channel_axis=0).image
    np.testing.assert_array_equal(np.moveaxis(first, 0, -1), expected)
    stack = tfunroll.denoise(np.stack([noisy, 3 * noisy], axis=1), stack_axis=1)
    np.testing.assert_array_equal(stack.image[:, 0], tfunroll.denoise(noisy).image)
    assert stack.noise[1].sigma == pytest.approx(3 * stack.noise[0].sigma, rel=1e-3)


def test_grey_saved_as_rgb_and_constant_channels(noisy):
    expected = tfunroll.denoise(noisy)
    opaque = np.full_like(noisy, 255)
    result = tfunroll.denoise(np.dstack([noisy, noisy, noisy, opaque]))
    np.testing.assert_array_equal(result.image, np.dstack([expected.image] * 3 + [opaque]))
    assert result.risk.rmse == expected.risk.rmse
    green = tfunroll.denoise(np.dstack([0 * noisy, noisy, 0 * noisy])).image
    np.testing.assert_array_equal(green, np.dstack([0 * noisy, expected.image, 0 * noisy]))


def test_pictures_without_noise_are_left_alone(noisy):
    drawing = np.full((120, 120), 255, np.uint8)
    drawing[20:50, 30:90], drawing[70:73, 10:110] = 90, 0
    for image, sigma in [(drawing, None), (np.zeros((20, 20)), None), (noisy, 0)]:
        result = tfunroll.denoise(image, sigma)
        np.testing.assert_array_equal(result.image, image)
        assert result.risk.psnr is None and result.risk.reason


def test_tiles_agree_with_the_whole(shipped, rng):
    plane = np.float32(rng.poisson(30 + 9 * np.abs(rng.normal(0, 1, (301, 243, 1)).cumsum(axis=0))))
    noise, denoiser = tfunroll.risk.estimate_noise(plane).profile, local_denoiser(shipped)
    tiled = replace(denoiser, tiling=replace(denoiser.tiling, side=100))
    np.testing.assert_allclose(tiled(plane, noise), denoiser(plane, noise), atol=1e-3 * noise.sigma)


def test_undoing_clipping_inverts_the_mean_of_clipped_noise():
    truth = np.array([0, 5, 20, 60, 128, 240, 255])
    noise = 25 * scipy.stats.norm.ppf((np.arange(10_000) + 0.5) / 10_000)
    means = np.clip(truth[:, None] + noise, 0, 255).mean(axis=1).astype(np.float32)
    undone = undo_clipping(means[None, None], 25.0, 0.0, 255.0)[0, 0]
    np.testing.assert_allclose(undone, truth, atol=0.1)


def test_clipped_noise_does_not_grey_the_blacks(camera, rng):
    unclipped = camera + rng.normal(0, 40, camera.shape)
    noisy = unclipped.round().clip(0, 255).astype(np.uint8)
    ideal, dark = tfunroll.denoise(unclipped).image, camera < 20
    assert (noisy - unclipped)[dark].mean() > 10
    assert abs((tfunroll.denoise(noisy).image - ideal)[dark].mean()) < 4


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.array([[np.inf, np.nan]]), {}, "NaN"),
        (np.array([[1, 2e20, 3e20, 4e20]]), {}, "beyond"),
        (np.array([[1, np.nan]]), {"dtype": "u1"}, "cannot hold"),
        (np.ones((9, 9)), {"dtype": "nonsense"}, "dtype must be"),
        (np.ones((9, 9)), {"strength": -1}, "strength must be"),
        (np.ones((9, 9)), {"repeat": np.ones((9, 8))}, "the repeat has shape"),
        (np.ones((9, 9)), {"noise": [3]}, "noise must be"),
        (np.ones((2, 2, 9, 9)), {"stack_axis": (0, 1)}, "one whole number"),
        (np.ones((0, 4)), {}, "0 samples"),
        (np.ones(9), {}, "expected an image"),
        (np.ones((9, 9, 9)), {}, "ambiguous"),
        (np.ones((9, 9, 9)), {"stack_axis": 0, "channel_axis": -3}, "expected an image"),
        (np.ones((9, 9), complex), {}, "complex"),
        (np.ones((9, 9)), {"sigma": -1}, "sigma"),
        (np.ones((9, 9)), {"sigma": np.nan}, "sigma"),
        (np.ones((9, 9)), {"peak": 0}, "peak"),
        (np.ones((9, 9)), {"noise": "pink"}, "noise must be"),
        (np.ones((9, 9)), {"model": "nothing"}, "neither a shipped model"),
    ],
)
def test_bad_input_is_named(image, options, message):
    with pytest.raises(tfunroll.InputError, match=message):
        tfunroll.denoise(image, **options)


def test_the_shipped_model_keeps_its_quality(data):
    planes = [read_planes(path)[0] for path in list_sources(data / "images/set12")[:7]]
    errors = [
        np.mean((tfunroll.denoise(noisy, 25).image.clip(0, 255) - clean) ** 2)
        for clean, noisy in noisy_copies(planes, 25)
    ]
    assert np.mean(10 * np.log10(255**2 / np.array(errors))) > 30


def test_a_denoiser_stops_early_only_if_it_was_trained_to(small_network, camera, rng):
    network, noisy = small_network(), rng.normal(camera[:128, :128], 20).astype(np.float32)
    network.card = Card("denoise", {}, {"recipe": {}}, {})
    with pytest.raises(tfunroll.InputError, match="without --early-share"):
        tfunroll.denoise(noisy, 20, network, iterations=1)
    network.card.training["recipe"]["early_share"] = 0.2
    with pytest.raises(tfunroll.InputError, match="from 1 to 2"):
        tfunroll.denoise(noisy, 20, network, iterations=3)
    result = tfunroll.denoise(noisy, 20, network, iterations=1)
    first = network.unroll(noisy[None, ..., None], [20.0])[0][0, ..., 0]
    np.testing.assert_allclose(result.image, first, atol=1e-2)
    assert result.risk.rmse == pytest.approx(np.std(first - camera[:128, :128]), rel=0.1)


def test_the_early_share_of_the_loss_is_spread_over_the_early_iterations(small_network, rng):
    network, clean = small_network(iterations=3), rng.uniform(0, 255, (2, 8, 8, 1)).astype("f")
    example = {"clean": clean, "measurement": rng.normal(clean, 9), "sigma": np.full(2, 9.0)}
    estimates = np.array(network.unroll(example["measurement"], example["sigma"]))
    expected = [0.1, 0.1, 0.8] @ np.mean((estimates - clean) ** 2, axis=(2, 3, 4))
    actual = Supervised(early_share=0.2).squared_error(network, example, training=False)
    np.testing.assert_allclose(actual, expected, rtol=1e-4)
