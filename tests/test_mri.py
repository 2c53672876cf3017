import numpy as np
import pytest
import skimage.data
import skimage.transform
from hypothesis import given
from hypothesis import strategies as st

import tfunroll
from tfunroll.evaluation.mri import mri_trials
from tfunroll.io.mri import open_scan
from tfunroll.models.folder import cached_model
from tfunroll.restore.sensitivities import estimate_sensitivities
from tfunroll.restore.slices import read_slice
from tfunroll.simulate.masks import as_mask
from tfunroll.simulate.scanner import complex_noise, random_coils

SIDES = 95, 110
AXES = -2, -1


def dft(images):
    return np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(images, AXES), norm="ortho"), AXES)


def inverse_dft(kspace):
    return np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(kspace, AXES), norm="ortho"), AXES)


def error(result, truth):
    return np.linalg.norm(result - truth) / np.linalg.norm(truth)


@pytest.fixture(scope="module")
def image():
    rows, columns = np.indices(SIDES)
    phase = np.exp(1j * (2 + rows / 40 - (columns / 60) ** 2))
    return skimage.transform.resize(skimage.data.shepp_logan_phantom(), SIDES) * phase


@pytest.fixture(scope="module")
def mask():
    return as_mask("poisson:30", SIDES, np.random.default_rng(0))


@pytest.fixture(scope="module")
def maps():
    return random_coils(4, SIDES, np.random.default_rng(0))


def test_it_fills_in_what_is_missing_and_keeps_what_was_measured(image, mask):
    kspace = mask * dft(image)
    result = tfunroll.reconstruct_mri(kspace).image
    assert result.dtype == np.complex64
    assert error(result, image) < error(inverse_dft(kspace), image) / 3
    assert error(mask * dft(result), kspace) < 1e-5
    np.testing.assert_array_equal(tfunroll.reconstruct_mri(dft(image), mask).image, result)


@pytest.mark.parametrize("factor", [1e-20, 1e-7j, -1e5 + 3e4j, 1e20])
def test_the_result_scales_and_turns_with_the_input(factor, image, mask, maps):
    for kspace in (mask * dft(image), mask * dft(maps * image)):
        expected = tfunroll.reconstruct_mri(kspace).image
        assert error(tfunroll.reconstruct_mri(factor * kspace).image / factor, expected) < 2e-3


@given(rows=st.integers(1, 20), columns=st.integers(1, 20))
def test_any_size_comes_back_unshifted(rows, columns):
    rng = np.random.default_rng(0)
    full, mask = complex_noise((rows, columns), rng), rng.random((rows, columns)) < 0.7
    mask[rows // 2, columns // 2] = True
    np.testing.assert_allclose(tfunroll.reconstruct_mri(full).image, inverse_dft(full), atol=1e-5)
    result = tfunroll.reconstruct_mri(full, mask).image
    np.testing.assert_allclose(dft(result)[mask], full[mask], atol=1e-4)


def test_full_data_gives_the_root_sum_of_squares_even_when_padded(image, maps, rng):
    kspace = dft(maps * image) + 0.02 * complex_noise(maps.shape, rng)
    kspace[..., :9] = kspace[..., -9:] = 0
    expected = np.linalg.norm(inverse_dft(kspace), axis=0)
    np.testing.assert_allclose(np.abs(tfunroll.reconstruct_mri(kspace).image), expected, atol=1e-4)


def test_coils_help_and_given_sensitivities_set_the_units_and_phase(image, maps, rng):
    lines = as_mask("equispaced-lines:33", SIDES, rng)
    alone = tfunroll.reconstruct_mri(dft(image), lines[0]).image
    uneven = 1e3j * maps * np.linspace(0.7, 1, SIDES[1])
    given_maps = tfunroll.reconstruct_mri(dft(uneven * image), lines, sensitivities=uneven).image
    estimated = tfunroll.reconstruct_mri(dft(maps * image), lines).image
    assert error(given_maps, image) < error(alone, image)
    zero_filled = inverse_dft(dft(image) * lines)
    assert error(np.abs(estimated), np.abs(image)) < error(zero_filled, image) / 3


def test_estimated_sensitivities_are_the_true_ones_up_to_phase(image, mask, maps):
    estimated = estimate_sensitivities(np.complex64(mask * dft(maps * image)), mask)
    assert np.abs(np.sum(estimated * maps.conj(), axis=0))[np.abs(image) > 0.1].min() > 0.99


def test_risk_is_that_of_the_sampled_frequencies_only(image, mask, rng):
    noisy = mask * (dft(image) + 0.2 * complex_noise(SIDES, rng))
    for sigma in (None, 0.2):
        result = tfunroll.reconstruct_mri(noisy, sigma=sigma)
        true = np.sqrt(np.mean(np.abs(dft(result.image - image))[mask] ** 2))
        assert result.risk.measurement_rmse == pytest.approx(true, rel=0.12)
        assert result.sigma == pytest.approx(0.2, rel=0.12)
        assert result.risk.psnr is None and result.risk.error_map is None
    assert true < 0.9 * 0.2
    quiet = tfunroll.reconstruct_mri(mask * dft(image)).risk
    assert quiet.measurement_rmse is None and "upper bound" in quiet.reason


def test_a_blank_slice_stays_blank():
    result = tfunroll.reconstruct_mri(np.zeros((3, 20, 20)))
    assert result.image.shape == (20, 20) and not result.image.any()


def test_bad_input_is_named(image, mask, maps):
    kspace, coils = dft(image), dft(maps * image)
    for arguments, options, message in [
        ((kspace * np.nan,), {}, "NaN"),
        ((kspace[0],), {}, "must be \\(rows, columns\\)"),
        ((np.moveaxis(coils, 0, -1),), {}, "must come first"),
        ((kspace, mask.T), {}, "the mask is \\(110, 95\\)"),
        ((kspace, 0 * mask), {}, "mask is empty"),
        ((kspace, np.abs(kspace)), {}, "zeros and ones"),
        ((kspace, np.fft.ifftshift(mask)), {}, "mask has its centre in the corners"),
        ((np.fft.ifftshift(kspace),), {}, "k-space has its centre in the corners"),
        ((coils, np.arange(110) % 2), {}, "no fully sampled"),
        ((coils,), {"sensitivities": maps[:2]}, "sensitivities are"),
        ((kspace,), {"sigma": -1}, "sigma"),
        ((kspace, None, "denoise"), {}, "trained to denoise"),
    ]:
        with pytest.raises(tfunroll.InputError, match=message):
            tfunroll.reconstruct_mri(*arguments, **options)


@pytest.mark.parametrize("name", ["T2_single_channel.mat", "full.cfl"])
def test_measured_data_is_far_better_than_zero_filled(name, data):
    full = read_slice(open_scan(data / "mri/original" / name), 0)
    (trial,) = mri_trials(cached_model("mri"), [full], "poisson:25", 0)
    assert trial.scores["psnr"] > trial.scores["input_psnr"] + 3
