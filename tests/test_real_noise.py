"""Default settings on what cameras, microscopes and scanners produce."""

import numpy as np
import pytest
import scipy.ndimage
import skimage.data
from pictures import (
    as_jpeg,
    bar_code,
    beads,
    counted,
    eight_bits,
    gain,
    is_honest,
    letter,
    miss,
    rmse,
)

import tfunroll
from tfunroll.io import read_image


@pytest.fixture(scope="module")
def scene(camera):
    return np.float64(camera[:192, 40:232])


@pytest.mark.parametrize("name", ["text", "bar code", "fine bar code", "chequers", "grating"])
def test_clean_artwork_comes_back_intact(name, rng):
    rows, columns = np.indices((128, 128))
    clean = {
        "text": letter(),
        "bar code": bar_code(rng),
        "fine bar code": bar_code(rng, 1),
        "chequers": np.uint8(200 * ((rows // 5 + columns // 5) % 2)),
        "grating": eight_bits(128 + 90 * np.sin(1.9 * rows)),
    }[name]
    assert rmse(tfunroll.denoise(clean).image, clean) < 0.6


# The grass is fine texture from edge to edge, some of which still passes for noise.
@pytest.mark.parametrize(("name", "most"), [("grass", 2.6), ("gravel", 0.6), ("chelsea", 0.4)])
def test_a_clean_photograph_keeps_its_texture(name, most):
    clean = getattr(skimage.data, name)()[3:259, 5:261]
    assert rmse(tfunroll.denoise(clean).image, clean) < most


def test_noisy_text_and_bar_codes_are_improved(rng):
    for clean in letter(), bar_code(rng):
        noisy = eight_bits(rng.normal(clean, 20))
        assert gain(clean, noisy, tfunroll.denoise(noisy).image) > 5


@pytest.mark.parametrize(("quality", "least"), [(15, 0.7), (60, 0.3), (95, -0.05)])
def test_jpeg_damage_is_reduced(quality, least, astronaut):
    for clean in astronaut, letter():
        saved = as_jpeg(clean, quality)
        assert gain(clean, saved, tfunroll.denoise(saved).image) > least


def test_demosaiced_and_resized_noise_is_removed(astronaut, rng):
    clean = scipy.ndimage.zoom(astronaut[:128, :128], (2, 2, 1))
    noisy = clean + scipy.ndimage.zoom(rng.normal(0, 14, (128, 128, 3)), (2, 2, 1))
    result = tfunroll.denoise(noisy)
    assert result.noise[0].kind == "correlated"
    assert result.sigma == pytest.approx(rmse(noisy, clean), rel=0.1)
    assert gain(clean, noisy, result.image) > 6 and miss(result, clean) < 2


def test_deep_smooth_shading_gains_as_much_as_any_picture(rng):
    rows, columns = np.indices((160, 160)) / 160
    clean = 5000 + 40000 * np.sin(2.5 * rows) * np.cos(1.3 * columns)
    noisy = np.uint16(np.rint(rng.normal(clean, 25)))
    assert gain(clean, noisy, tfunroll.denoise(noisy).image) > 6


def test_five_decades_keep_their_highlights_and_gain_in_the_shadows(scene, rng):
    rate = 10 ** (5 * scene / 255)
    noisy = np.float32(rng.poisson(rate))
    denoised = tfunroll.denoise(noisy).image
    assert gain(rate, noisy, denoised) > -0.05
    assert gain(rate**0.5, noisy**0.5, denoised.clip(0) ** 0.5) > 0


@pytest.mark.parametrize("background", [0.03, 0.3, 2.4])
@pytest.mark.parametrize("dtype", [None, np.float32])
def test_light_is_conserved(background, dtype, rng):
    rate = beads(20, 200, 1.4, rng) + background
    noisy = np.uint16(rng.poisson(rate))
    denoised = tfunroll.denoise(noisy, dtype=dtype).image
    assert denoised.dtype == (dtype or np.uint16)
    assert denoised.sum() / noisy.sum() == pytest.approx(1, abs=0.015)
    assert gain(rate, noisy, denoised) > (5 if dtype else 1)


@pytest.mark.parametrize(
    ("code", "nodata"), [(np.nan, None), (-9999, None), (-3e38, None), (77, 77)]
)
@pytest.mark.parametrize("sigma", [None, 10])
def test_gaps_stay_and_do_not_spoil_their_neighbours(code, nodata, sigma, scene, rng):
    noisy = np.float32(rng.normal(scene, 10))
    whole, gaps = tfunroll.denoise(noisy, sigma).image, rng.random(scene.shape) < 0.01
    gaps[:60, :70] = True
    noisy[gaps] = code
    result = tfunroll.denoise(noisy, sigma, nodata=nodata)
    np.testing.assert_array_equal(result.image[gaps], noisy[gaps])
    near = scipy.ndimage.binary_dilation(gaps, iterations=2) & ~gaps
    assert rmse(result.image[near], scene[near]) < 1.1 * rmse(whole[near], scene[near])
    assert result.risk.rmse == pytest.approx(rmse(result.image[~gaps], scene[~gaps]), rel=0.15)
    np.testing.assert_array_equal(np.isnan(result.risk.error_map), gaps)


@pytest.mark.parametrize("excess", [-190, 400, 30000])
def test_hot_and_dead_pixels_are_removed(excess, scene, rng):
    photons = scene / 20 + 8
    noisy, bad = counted(photons, rng).astype(int), rng.random(scene.shape) < 0.002
    noisy[bad] += excess
    denoised = tfunroll.denoise(noisy).image
    assert rmse(denoised[bad], 3 * photons[bad] + 200) < 12
    assert gain(3 * photons + 200, counted(photons, rng), denoised) > 7.5


def test_stars_are_not_taken_for_hot_pixels(rng):
    photons = beads(40, 3000, 0.7, rng) + 20
    denoised = tfunroll.denoise(counted(photons, rng)).image
    peaks = photons > 500
    assert np.mean((denoised[peaks] - 200) / (3 * photons[peaks])) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("axis", [0, 1])
def test_stripes_are_removed(axis, camera, rng):
    stripes = np.expand_dims(rng.normal(0, 8, len(camera)), axis)
    result = tfunroll.denoise(rng.normal(camera, 8) + stripes)
    assert (result.image - camera).mean(axis).std() < 0.35 * stripes.std()
    assert result.risk.psnr is None or miss(result, camera) < 1.5


@pytest.mark.parametrize("sigma", [None, 7])
def test_a_stain_shows_no_ghosts_of_the_others(sigma, rng):
    photons = np.stack([beads(50, 400, 1.5, rng), np.zeros((192, 192)), beads(9, 4000, 4, rng)]) + 4
    result = tfunroll.denoise(counted(photons, rng), sigma, channel_axis=0, dtype=float)
    assert [noise.channels for noise in result.noise] == [range(at, at + 1) for at in range(3)]
    assert rmse(result.image[1][photons.max(axis=0) > 15], 212) < 1


def test_a_coloured_mark_on_a_grey_picture_stays(camera, rng):
    marked = np.dstack([rng.normal(np.tile(camera, (3, 3)), 10)] * 3)
    marked[501:505, 501:505] = 255, 0, 0
    assert np.ptp(tfunroll.denoise(marked).image[502, 502]) > 200


def misleading(name, scene, rng):
    if name == "nearly white":
        return 245 + scene / 25, eight_bits(rng.normal(245 + scene / 25, 15))
    if name == "magnitude":
        clean = 200 * skimage.data.shepp_logan_phantom()[::2, ::2]
        return clean, np.abs(rng.normal(clean, 12) + 12j * rng.normal(size=clean.shape))
    if name == "louder in places":
        return scene, rng.normal(scene, np.where(np.arange(192) < 130, 8, 22))
    photons = {"stars": beads(200, 9000, 1, rng) + 80, "cells": beads(20, 4e4, 3.5, rng) + 15}[name]
    return 3 * photons + 200, counted(photons, rng)


@pytest.mark.parametrize(
    "name", ["stars", "cells", "nearly white", "magnitude", "louder in places"]
)
def test_no_figure_is_far_off(name, scene, rng):
    clean, noisy = misleading(name, scene, rng)
    result = tfunroll.denoise(noisy)
    assert gain(clean, noisy, result.image) > 0
    assert result.risk.reason if result.risk.psnr is None else miss(result, clean) < 2


def test_a_stack_or_a_later_frame_can_share_one_noise(scene, rng):
    frames = counted(np.stack([scene[:96] / 5, scene[96:] / 5, 0 * scene[96:] + 20]), rng)
    shared = tfunroll.denoise(frames, stack_axis=0, share_noise=True)
    assert len(shared.noise) == 3 and len({noise.gain for noise in shared.noise}) == 1
    assert shared.noise[0].gain == pytest.approx(3, rel=0.15)
    later = tfunroll.denoise(frames[1], noise=shared.noise[:1])
    np.testing.assert_array_equal(later.image, shared.image[1])
    other = rng.normal(np.dstack([scene, 0.9 * scene, 0.8 * scene])[:64, :64], 9)
    assert tfunroll.denoise(other, noise=shared.noise).sigma == pytest.approx(9, rel=0.1)


def test_strength_removes_less_or_more_and_its_error_is_known(scene, rng):
    noisy = rng.normal(scene, 20)
    results = [tfunroll.denoise(noisy, strength=strength) for strength in (0, 0.5, 1, 1.6)]
    np.testing.assert_array_equal(results[0].image, noisy)
    np.testing.assert_allclose(results[1].image, (noisy + results[2].image) / 2, atol=1e-3)
    assert rmse(results[3].image, noisy) > 1.03 * rmse(results[2].image, noisy)
    assert max(miss(result, scene) for result in results) < 0.8


@pytest.mark.parametrize(("name", "least"), [("Confocal_MICE_3", 8.5), ("WideField_BPAE_R_2", 7)])
def test_measured_frames(name, least, data):
    noisy, clean = (
        read_image(data / f"microscopy/fmd/{kind}/{name}.png").pixels[0]
        for kind in ("noisy", "clean")
    )
    result = tfunroll.denoise(noisy)
    assert gain(clean, noisy, result.image) > least
    assert result.risk.reason if result.risk.psnr is None else is_honest(result, clean)
