import tracemalloc

import numpy as np
import pytest
import scipy.ndimage
from hypothesis import given
from hypothesis import strategies as st

import tfunroll
from tfunroll.models.tiles import Tiling, thinned
from tfunroll.noise.clipping import clipping_bounds
from tfunroll.noise.removal import Denoiser


def blur(plane, mode="reflect"):
    return scipy.ndimage.gaussian_filter(plane, (1, 1, 0), radius=3, mode=mode)


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([4, 16]), st.booleans())
def test_tiles_give_the_map_and_the_sum_of_the_whole(height, width, side, wraps):
    plane = np.random.default_rng(0).integers(255, size=(height, width, 2), dtype=np.uint8)
    expected = blur(plane.astype(np.float32), "wrap" if wraps else "reflect")

    def function(piece):
        return [blur(piece).repeat(2, 0).repeat(2, 1), blur(piece)]

    enlarged, total = Tiling(3, side, wraps).apply(function, plane, summed=1)
    np.testing.assert_allclose(enlarged[1::2, ::2], expected, atol=1e-3)
    assert total == pytest.approx(expected.sum(), rel=1e-5)


@pytest.mark.parametrize("tiling", [Tiling(), Tiling(3, 8)])
def test_a_result_can_be_written_over_a_plane_that_it_adds_to(tiling, rng):
    plane, total = rng.random((2, 30, 21, 1), np.float32)
    expected = total + blur(plane)
    (result,) = tiling.apply(lambda a, b: [b + blur(a)], plane, total, into=total)
    assert result is total
    np.testing.assert_allclose(total, expected, atol=1e-6)


def test_a_large_plane_is_thinned_and_still_shows_its_clipping(rng):
    plane = rng.standard_normal((3000, 3000, 1), np.float32).clip(-3, None)
    assert thinned(plane[:2000]).shape == (2000, 3000, 1) and len(thinned(plane)) == 1000
    assert list(map(float, clipping_bounds(plane))) == [-3, np.inf]


@given(st.integers(1, 300))
def test_what_a_tile_reads_is_not_cut_again(height):
    tiling, calls = Tiling(8, 32), []

    def count(piece):
        calls.append(piece)
        return [piece]

    tiling.apply(count, np.zeros((height, 1, 1)))
    outer = len(calls)
    for piece in calls[:outer]:
        tiling.apply(count, piece)
    assert len(calls) == 2 * outer


@pytest.fixture
def risk_with(monkeypatch):
    def risk(noisy, sigma, side):
        denoiser = Denoiser(lambda plane, _: blur(np.asarray(plane)), Tiling(16, side))
        monkeypatch.setattr("tfunroll.restore.denoising.denoiser_of", lambda *_: denoiser)
        return tfunroll.denoise(noisy, sigma).risk

    return risk


def noisy_ramp(side, rng):
    return rng.normal(np.linspace(90, 160, side), 15, (side, side)).round().astype(np.uint8)


@pytest.mark.parametrize(
    "sigma",
    [pytest.param(15, marks=pytest.mark.slow), None, 20],
    ids=["SURE", "identity", "transfer"],
)
def test_the_risk_in_tiles_is_that_of_the_whole(risk_with, rng, sigma):
    noisy = noisy_ramp(800, rng)
    whole, tiled = risk_with(noisy, sigma, 800), risk_with(noisy, sigma, 400)
    assert tiled.method == whole.method and tiled.rss == pytest.approx(whole.rss)
    assert tiled.dof == pytest.approx(noisy.size / (2 * np.pi), rel=0.02)
    assert tiled.rmse == pytest.approx(whole.rmse, rel=0.03)


def test_the_risk_of_a_large_picture_takes_few_copies_of_it(risk_with, rng):
    risk_with(noisy_ramp(64, rng), None, 200)
    noisy = noisy_ramp(2000, rng)
    tracemalloc.start()
    try:
        assert risk_with(noisy, None, 200).psnr
        assert tracemalloc.get_traced_memory()[1] < 4.5 * noisy.astype(np.float32).nbytes
    finally:
        tracemalloc.stop()
