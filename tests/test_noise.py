"""The parts of the noise model, against dense matrices and direct measurement."""

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

from tfunroll.layers.levels import BAND_SHARES, BANDS, Levels, filter_variances
from tfunroll.noise import missing
from tfunroll.noise.clipping import lost_at_top
from tfunroll.noise.defects import neighbour_range
from tfunroll.noise.estimation import estimate_noise
from tfunroll.noise.profile import coloured, unpacked, white_profile
from tfunroll.noise.refinement import refined
from tfunroll.noise.removal import local_denoiser
from tfunroll.noise.stripes import find_stripes
from tfunroll.noise.survey import KNOTS
from tfunroll.restore.rounding import conserving_round
from tfunroll.simulate.pictures import random_picture


def test_a_filters_variance_is_that_of_its_response_to_such_noise(rng):
    spectrum = np.float32(rng.lognormal(0, 1, (1, 1, BANDS, BANDS)))
    noise = coloured(rng.standard_normal((1, 512, 512, 1), np.float32), spectrum)[0, ..., 0].numpy()
    filters = rng.standard_normal((8, 8, 4), np.float32).cumsum(axis=0)
    filters /= np.linalg.norm(filters, axis=(0, 1))
    measured = [scipy.signal.fftconvolve(noise, x.T, "valid").var() for x in filters.T]
    np.testing.assert_allclose(filter_variances(filters, spectrum[0])[0], measured, rtol=0.06)
    assert noise.var() == pytest.approx(np.sum(spectrum * BAND_SHARES), rel=0.1)


@pytest.mark.parametrize("changes", [{"real_noise": True}, {"colour": False}])
def test_levels_of_white_noise_change_nothing_and_louder_ones_are_a_sigma(
    changes, small_network, rng
):
    network, noisy = small_network(**changes), rng.normal(0, 3, (1, 21, 18, 3))
    white = Levels(np.ones_like(noisy, "f"), np.ones((1, 3, BANDS, BANDS), "f"), np.zeros(1, "f"))
    for variance in (1, 9):
        told = network.unroll(noisy, [1], levels=white._replace(variance=variance * white.variance))
        np.testing.assert_allclose(told[-1], network.unroll(noisy, [variance**0.5])[-1], atol=1e-3)


def test_a_profile_interpolates_its_curve_and_survives_packing(rng):
    curve = np.float32(rng.uniform(0.1, 3, (1, len(KNOTS))))
    profile = white_profile(2, 1)._replace(
        curve=curve, darkest=np.float32(10), span=np.float32(100)
    )
    for value in (0, 10.3, 47, 500):
        variance = unpacked(profile.packed(), 1).variance(np.full((4, 4, 1), value, "f"))
        np.testing.assert_allclose(
            variance, np.interp((value - 10) / 100, KNOTS, curve[0]), rtol=1e-3
        )


def test_a_draw_and_its_dual_have_unit_product(rng):
    profile = white_profile(3, 3)._replace(
        spectrum=np.float32(rng.lognormal(0, 1, (3, BANDS, BANDS)))
    )
    draw, dual = profile.draw(np.zeros((300, 512, 3), "f"), 0)
    assert np.mean(draw * dual) == pytest.approx(1, rel=0.02)
    assert np.var(draw) == pytest.approx(9 * np.mean(profile.powers), rel=0.1)


def test_refined_noise_satisfies_steins_lemma_for_skewed_noise(shipped, rng):
    shape = np.linspace(2, 6, 256)[:, None, None] * np.ones((1, 256, 1))
    noise = rng.gamma(shape) - shape
    noisy = np.float32(shape + noise)
    profile = estimate_noise(noisy).profile
    variance, spectrum = refined(local_denoiser(shipped), noisy, profile)
    variance *= profile.sigma**2 * np.sum(spectrum * BAND_SHARES)
    # A gamma distribution's Stein kernel is the sample itself.
    assert np.corrcoef(variance.ravel(), noisy.ravel())[0, 1] > 0.85
    for function, slope in (noise, 1), (noise.clip(0), noise > 0):
        assert np.mean(variance * slope) == pytest.approx(np.mean(noise * function), rel=0.05)


@pytest.mark.parametrize("depth", [0, 0.5, 1, 3])
def test_the_light_lost_to_clipping_matches_a_simulation(depth, rng):
    clipped = np.minimum(rng.normal(-4 * depth, 4, 10**6), 0)
    lost = lost_at_top(*np.float32([clipped.mean(), clipped.std(), 0]))
    assert clipped.mean() + float(lost) == pytest.approx(-4 * depth, abs=0.08)


def test_neighbours_match_a_footprint_filter(rng):
    image, ring = rng.random((1, 9, 7, 2), np.float32), np.arange(9).reshape(1, 3, 3, 1) != 4
    picks = scipy.ndimage.minimum_filter, scipy.ndimage.maximum_filter
    for ours, pick in zip(neighbour_range(image), picks, strict=True):
        np.testing.assert_array_equal(ours, pick(image, footprint=ring)[:, 1:-1, 1:-1])


@given(st.integers(1, 300), st.floats(0.6, 9), st.floats(0, 3))
def test_rounding_keeps_the_sum_and_stays_within_one(width, level, spread):
    values = np.float32(np.random.default_rng(0).normal(level, spread, (64, width, 1)))
    rounded = conserving_round(values).numpy()
    assert np.abs(rounded - values).max() < 1 and np.all(rounded == rounded.round())
    assert abs(np.mean(rounded - values)) < 0.6 / values.size**0.5


def test_rounding_costs_an_ordinary_picture_next_to_nothing(rng):
    values = np.float32(rng.normal(0, 5, (256, 256, 1)))
    assert np.mean((conserving_round(values) - values) ** 2) < 0.1


def test_counts_dark_ink_and_hot_pixels_are_not_codes_for_no_data(rng):
    hot = rng.normal(100, 5, (64, 64, 1))
    hot[::9, ::7] = 4095
    for plane in rng.poisson(0.2, hot.shape), hot, np.digitize(hot, [90, 105]) * 100 - 100:
        assert np.all(missing.measured(np.float32(plane)))
    hot[:20] = 65535
    np.testing.assert_array_equal(missing.measured(np.float32(hot)), hot < 65535)


def test_stripes_are_found_only_where_they_are(camera, rng):
    noisy, offsets = rng.normal(camera, 5)[..., None], rng.normal(0, 4, (len(camera), 1, 1))
    assert not np.any(find_stripes(np.float32(noisy)).leftover)
    found = find_stripes(np.float32(noisy + offsets))
    assert np.abs(found.columns).max() == 0
    assert np.var(found.rows - offsets) < 2.5 * found.leftover[0] < 0.5 * offsets.var()


@given(st.integers(0, 10**6), st.sampled_from([1, 3]))
def test_simulated_pictures_are_whole(astronaut, seed, channels):
    picture = random_picture(np.uint8(astronaut), channels, np.random.default_rng(seed))
    arrays = picture.stored, picture.capture.mean, picture.capture.truth
    assert np.isfinite(arrays).all() and picture.stored.shape[-1] == channels
