"""Deblurring along a depth axis, and where its PSF comes from."""

import functools

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
import scipy.special
import skimage.restoration
import tifffile

from tfunroll import InputError, Optics, deblur
from tfunroll.io.psfs import normalised_psf, read_psf
from tfunroll.models.richardson_lucy import VolumeBlur
from tfunroll.restore import deconvolution
from tfunroll.simulate.specimens import random_psf
from tfunroll.training.volumes.examples import Scenes, blurred_example

Z, Y, X = np.ogrid[-4:5, -5:6, -5:6]
PSF = np.exp(-(Z**2) / 6 - (Y**2 + (X - Z / 4) ** 2) / 4)
PSF /= PSF.sum()


def rmse(result, clean):
    return np.sqrt(np.mean(np.square(result - clean)))


@functools.cache
def shells():
    z, y, x = np.ogrid[:20, :40, :44]
    radii = np.sqrt((z - 10) ** 2 * 4 + (y - 20) ** 2 + (x - 22) ** 2)
    clean = 2 + 300 * np.exp(-np.square(radii - 11)) + 150 * (radii < 4)
    measured = np.random.default_rng(0).poisson(scipy.ndimage.convolve(clean, PSF)).astype("uint16")
    return clean, measured, deblur(measured, PSF, depth_axis=0)


@pytest.mark.parametrize(("wraps", "mode"), [(False, "constant"), (True, "wrap")])
def test_the_blur_convolves_as_scipy_does_and_has_its_adjoint(wraps, mode):
    rng = np.random.default_rng(0)
    psf, volume = rng.random((3, 4, 5)), rng.random((6, 7, 9))
    blur = VolumeBlur(psf, volume.shape, wraps)
    np.testing.assert_allclose(
        blur.forward(volume), scipy.ndimage.convolve(volume, psf, mode=mode), rtol=1e-5
    )
    scene = rng.random(blur.grid)
    assert np.vdot(blur.forward(scene), volume) == pytest.approx(
        np.vdot(scene, blur.adjoint(volume))
    )


def test_it_beats_richardson_lucy_with_light_that_is_conserved_and_never_negative():
    clean, measured, result = shells()
    peers = (
        skimage.restoration.richardson_lucy(measured / 1, PSF, n, clip=False) for n in (10, 25, 60)
    )
    assert rmse(result.image, clean) < min(rmse(peer, clean) for peer in peers)
    assert result.image.dtype == np.uint16
    assert result.image.sum() == pytest.approx(measured.sum(), rel=0.02)
    assert deblur(measured - 2.0, PSF, depth_axis=0).image.min() >= 0


def test_the_error_of_the_measurement_is_estimated():
    clean, _, result = shells()
    blurred = (scipy.ndimage.convolve(x / 1, PSF) for x in (result.image, clean))
    assert result.risk.measurement_rmse == pytest.approx(rmse(*blurred), rel=0.4)
    assert result.risk.psnr is None


def test_open_borders_neither_ring_nor_dim():
    clean, measured, _ = shells()
    part = np.s_[8:, 14:, :30]
    assert rmse(deblur(measured[part], PSF, depth_axis=0).image, clean[part]) < 0.7 * rmse(
        measured[part], clean[part]
    )


def test_a_cameras_offset_and_any_unit_make_little_difference():
    clean, measured, result = shells()
    restored = deblur(1e-9 * (2.0 * measured + 500), PSF, depth_axis=0).image
    assert rmse((1e9 * restored - 500) / 2, clean) < 1.15 * rmse(result.image, clean)


def test_the_psf_has_the_volumes_axes():
    _, measured, result = shells()
    turned = deblur(
        measured.transpose(1, 2, 0)[None], PSF.transpose(1, 2, 0), channel_axis=0, depth_axis=-1
    )
    np.testing.assert_array_equal(turned.image[0].transpose(2, 0, 1), result.image)


def test_light_that_outgrows_the_type_is_kept_as_floats():
    _, measured, _ = shells()
    result = deblur(measured.clip(0, 255).astype("uint8"), PSF, depth_axis=0).image
    assert result.dtype == np.float32 and result.max() > 255


def test_boxes_leave_no_seam(monkeypatch):
    clean, measured, result = shells()
    monkeypatch.setattr(deconvolution, "BOX_VOXELS", 30_000)
    assert rmse(deblur(measured, PSF, depth_axis=0).image, clean) < 1.06 * rmse(result.image, clean)


@pytest.mark.parametrize("seed", range(4))
def test_a_bead_as_it_was_saved_gives_its_psf(seed, tmp_path):
    rng = np.random.default_rng(seed)
    psf = random_psf((6, 16, 16), rng)
    assert np.abs(normalised_psf(psf) - psf).sum() < 1e-5
    light = np.pad(4000 * psf / psf.max(), [(1, 3), (12, 3), (5, 9)])
    stack = rng.normal(rng.poisson(light) + 100, 2).round().astype("uint16")
    stack[2, 3, 3] = 9000
    tifffile.imwrite(tmp_path / "bead.tif", stack)
    volume = scipy.ndimage.gaussian_filter(rng.random((24, 48, 48)) > 0.995, 1, output=float)
    ours, true = (
        scipy.signal.fftconvolve(volume, x, "same") for x in (read_psf(tmp_path / "bead.tif"), psf)
    )
    assert rmse(ours, true) < 0.08 * true.std()


def two_beads():
    stack = np.pad(np.concatenate([PSF, PSF], axis=2), 5) * 1e5
    return np.random.default_rng(0).normal(100 + stack, 2)


@pytest.mark.parametrize(
    ("psf", "message"),
    [
        (PSF[0], "3-D"),
        (0 * PSF, "empty"),
        (np.nan * PSF, "NaN"),
        (two_beads(), "more than one bead"),
        (np.random.default_rng(0).normal(100, 2, (9, 20, 20)), "no bead"),
    ],
)
def test_what_is_no_psf_is_refused(psf, message):
    with pytest.raises(InputError, match=message):
        deblur(np.ones((4, 8, 8)), psf, depth_axis=0)


def test_optics_give_airys_pattern_in_focus_and_a_pinhole_rejects_haze():
    pytest.importorskip("psfmodels")
    widefield, confocal = (
        Optics(0.4, 0.5, 1.0, (2, 0.2, 0.2), x).psf((5, 20, 20)) for x in ("widefield", "confocal")
    )
    line = widefield[4, 20, 20:26]
    phase = 2 * np.pi * 0.4 / 0.5 * 0.2 * np.arange(1e-6, 6)
    np.testing.assert_allclose(
        line / line[0], (2 * scipy.special.j1(phase) / phase) ** 2, atol=0.05
    )
    assert (
        widefield[0].sum() > 0.7 * widefield[4].sum()
        and confocal[0].sum() < 0.1 * confocal[4].sum()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((1.4, 520, 1.515, (0.2, 0.1, 0.1)), "micrometres"),
        ((1.4, 0.52, 1.33, (0.2, 0.1, 0.1)), "immersion"),
        ((1.4, 0.52, 1.515, (0.1, 0.1)), r"\(z, y, x\)"),
        ((1.4, 0.52, 1.515, (0.1, 0.1, 0.3)), "square"),
        ((1.4, 0.52, 1.515, (0.2, 0.1, 0.1), "sted"), "modality"),
    ],
)
def test_impossible_optics_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Optics(*arguments)


def test_training_examples_depend_on_the_seed_alone():
    first, second = (
        blurred_example(Scenes([], 0, []), (8, 16, 16), np.random.default_rng(3)) for _ in "ab"
    )
    assert all(np.array_equal(first[name], second[name]) for name in first)
    assert first["estimates"].shape == (4, *first["clean"].shape)
