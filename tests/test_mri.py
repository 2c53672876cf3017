from dataclasses import replace

import numpy as np
import pytest
import scipy.ndimage
import skimage.data
import skimage.transform
from hypothesis import given
from hypothesis import strategies as st

import tfunroll
from tfunroll.evaluation.mri import mri_trials
from tfunroll.io.mri import open_scan
from tfunroll.models.folder import cached_model
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.restore.mri.held_out import Split
from tfunroll.restore.mri.samplings import Cartesian
from tfunroll.restore.mri.sensitivities import estimate_sensitivities
from tfunroll.restore.mri.slices import Slice, read_slice
from tfunroll.simulate.masks import as_mask
from tfunroll.simulate.scanner import complex_noise, random_coils
from tfunroll.task import task_named

SIDES = 95, 110
AXES = -2, -1


def dft(images):
    return np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(images, AXES), norm="ortho"), AXES)


def inverse_dft(kspace):
    return np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(kspace, AXES), norm="ortho"), AXES)


def error(result, truth):
    return np.linalg.norm(result - truth) / np.linalg.norm(truth)


def lines(step, centre=20, width=SIDES[1]):
    offsets = np.arange(width) - width // 2
    return (offsets % step == 0) | (np.abs(offsets + 0.5) < centre / 2)


def magnitude_error(kspace, truth, **options):
    """Of the network, inside the object."""
    result = tfunroll.reconstruct_mri(kspace, fallback=False, **options).image
    inside = np.abs(truth) > 0.1
    return error(np.abs(result[inside]), np.abs(truth[inside]))


def summed(images, trajectory):
    """The Fourier transform along a trajectory, term by term."""
    down, across = (
        np.exp(-2j * np.pi * trajectory[..., axis, None] * (np.arange(side) - side // 2))
        for axis, side in enumerate(images.shape[1:])
    )
    return (
        np.einsum("...r,crw,...w->c...", down, images, across, optimize=True)
        / images[0].size ** 0.5
    )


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
    result = tfunroll.reconstruct_mri(kspace, fallback=False).image
    assert result.dtype == np.complex64
    assert error(result, image) < error(inverse_dft(kspace), image) / 3
    assert error(mask * dft(result), kspace) < 1e-5
    np.testing.assert_array_equal(
        tfunroll.reconstruct_mri(dft(image), mask, fallback=False).image, result
    )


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
    result = tfunroll.reconstruct_mri(full, mask, sigma=0).image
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


def test_an_object_that_folds_over_gets_a_second_set_of_maps(image, rng):
    wide = np.rot90(image) * random_coils(8, SIDES[::-1], rng)
    folded = wide[..., 15:80].copy()
    folded[..., -15:] += wide[..., :15]
    folded[..., :15] += wide[..., 80:]
    kspace, truth = dft(folded) * lines(2, width=65), np.linalg.norm(folded, axis=0)
    one_set = estimate_sensitivities(np.complex64(kspace), kspace.any(axis=0))
    assert (
        magnitude_error(kspace, truth) < magnitude_error(kspace, truth, sensitivities=one_set) / 2
    )


def test_a_calibration_scan_of_another_contrast_and_size_stays_out_of_the_image(image, maps):
    reference = 1e4j * dft(maps * np.abs(image) ** 0.3)[:, 37:58, 45:65]
    assert magnitude_error(dft(maps * image) * lines(2, 0), image, calibration=reference) < 0.04


def test_many_coils_are_compressed(image, rng):
    small = image[::2, ::2]
    kspace = dft(random_coils(20, small.shape, rng) * small) * lines(2, width=55)
    assert magnitude_error(kspace, small) < 0.06


def test_the_phase_is_that_of_the_reference(image, maps):
    reference = np.array([1, 2j, 0, -1])
    result = tfunroll.reconstruct_mri(dft(maps * image), phase_reference=reference).image
    expected = np.tensordot(reference.conj(), maps * image, 1)
    assert np.abs(np.angle(result * expected.conj()))[np.abs(expected) > 0.1].max() < 0.1


@pytest.mark.parametrize(("coils", "sigma"), [(1, 0.1), (4, 0.05)])
def test_noise_is_measured_and_removed_by_default(coils, sigma, image, maps, mask, rng):
    clean = dft(maps * image if coils > 1 else image[None])
    kspace = mask * (clean + sigma * complex_noise(clean.shape, rng))
    default, told, kept = (magnitude_error(kspace, image, sigma=x) for x in (None, sigma, 0))
    assert default < 1.06 * told and default < 0.9 * kept


def test_correlated_noise_is_whitened_with_or_without_a_noise_scan(image, maps, rng):
    mixing = 0.01 * np.eye(4) + 0.08 * np.outer([1, 1j, -1, 0.5], [1, 0, 0, 0])
    kspace = (dft(maps * image) + np.tensordot(mixing, complex_noise(maps.shape, rng), 1)) * lines(
        2
    )
    sigma = np.linalg.norm(mixing) / 2
    scan = mixing @ complex_noise((4, 500), rng)
    as_white = magnitude_error(kspace, image, sigma=sigma)
    assert magnitude_error(kspace, image) < 0.8 * as_white
    assert magnitude_error(kspace, image, noise=scan) < 0.8 * as_white
    (noise,) = tfunroll.reconstruct_mri(kspace, noise=scan, fallback=False).noise
    assert error(noise.sigma**2 * noise.covariance, mixing @ mixing.conj().T) < 0.15


@pytest.mark.parametrize("taken", [np.s_[:, 41:], np.s_[:65], np.s_[30:, :80]])
def test_partial_fourier_is_filled_in_whether_padded_or_not(taken, image):
    padded = np.zeros(SIDES, complex)
    padded[taken] = dft(image)[taken]
    assert not Slice(padded[None]).acquired.all()
    result = tfunroll.reconstruct_mri(padded, fallback=False).image
    assert error(result, image) < 0.7 * error(inverse_dft(padded), image)
    cut = tfunroll.reconstruct_mri(padded[taken], shape=SIDES, fallback=False).image
    assert error(np.abs(cut), np.abs(result)) < 0.1
    guessed = tfunroll.reconstruct_mri(padded[taken], fallback=False).image
    np.testing.assert_allclose(guessed.shape, SIDES, atol=2)


def test_zero_padding_around_partial_fourier_stays_zero(image):
    kspace = dft(image)
    kspace[:, :41] = kspace[:, 96:] = 0
    result = tfunroll.reconstruct_mri(kspace, fallback=False)
    filled = np.abs(dft(result.image)).max(axis=0) > 1e-4
    np.testing.assert_array_equal(np.flatnonzero(filled), np.arange(15, 96))
    assert result.risk.psnr is None and "partial Fourier" in result.risk.reason


@pytest.mark.parametrize("kind", ["radial", "spiral"])
def test_a_trajectory_gives_the_image_in_its_units_and_orientation(kind, rng):
    sides = 47, 56
    truth = skimage.transform.resize(skimage.data.shepp_logan_phantom(), sides)
    if kind == "radial":
        along, arms = np.linspace(-0.5, 0.5, 112, endpoint=False), np.pi * np.arange(30) / 30
    else:
        radii = np.linspace(0, 0.25, 300) ** 0.5
        along, arms = radii * np.exp(2j * np.pi * 6 * radii), np.pi * np.arange(5) / 2.5
    points = np.exp(1j * arms)[:, None] * along
    trajectory = np.stack([points.real, points.imag], axis=-1)
    kspace = summed(random_coils(6, sides, rng) * truth, trajectory)
    options = {"trajectory": trajectory, "shape": sides}
    assert magnitude_error(kspace, truth, **options) < 0.12
    if kind == "radial":
        ramp = 50 * (np.abs(along) + 0.002)
        assert magnitude_error(kspace, truth, density=ramp, **options) < 0.12
        single = tfunroll.reconstruct_mri(summed(1j * truth[None], trajectory)[0], **options)
        assert error(single.image, 1j * truth) < 0.25
        assert single.risk.rmse == pytest.approx(np.std(single.image - 1j * truth), rel=0.6)


@pytest.mark.parametrize(("coils", "kind"), [(1, "poisson:30"), (4, "equispaced-lines:40")])
def test_the_images_error_is_estimated(coils, kind, camera, maps, rng):
    window = np.outer(*(np.hanning(side) ** 0.5 for side in SIDES))
    scene = 1e-6 * skimage.transform.resize(camera, SIDES) * window
    seen = maps if coils > 1 else np.ones((1, *SIDES))
    full = dft(seen * scene) + 1e-6 * complex_noise(seen.shape, rng)
    given = {"sensitivities": maps} if coils > 1 else {}
    result = tfunroll.reconstruct_mri(full, as_mask(kind, SIDES, rng), **given)
    squared = np.abs(result.image - tfunroll.reconstruct_mri(full, **given).image) ** 2
    true = 10 * np.log10(np.abs(result.image).max() ** 2 / squared.mean())
    risk = result.risk
    assert risk.psnr == pytest.approx(true, abs=2.5)
    assert risk.interval[0] < risk.psnr < risk.interval[1]
    local = np.sqrt(scipy.ndimage.gaussian_filter(squared, 4))
    assert np.corrcoef(local.ravel(), risk.error_map.ravel())[0, 1] > 0.6


def test_the_error_of_the_sampled_frequencies(image, mask, rng):
    noisy = mask * (dft(image) + 0.2 * complex_noise(SIDES, rng))
    for sigma in (None, 0.2):
        result = tfunroll.reconstruct_mri(noisy, sigma=sigma, fallback=False)
        true = np.sqrt(np.mean(np.abs(dft(result.image - image))[mask] ** 2))
        assert result.risk.measurement_rmse == pytest.approx(
            true, rel=0.25 if sigma is None else 0.12
        )
        assert result.sigma == pytest.approx(0.2, rel=0.12)
    assert true < 0.9 * 0.2
    quiet = tfunroll.reconstruct_mri(dft(image)).risk
    assert quiet.measurement_rmse is quiet.psnr is None and "upper bound" in quiet.reason


@pytest.mark.parametrize("taken", [lines(2), np.arange(SIDES[1]) > 40])
def test_held_out_samples_are_like_the_missing_ones(taken):
    sampling = Cartesian(np.tile(taken, (SIDES[0], 1)))
    (held,) = sampling.placed(Split(sampling).held[None]) != 0
    assert (held == held[0]).all() and held.any()
    columns = np.flatnonzero(held[0])
    if taken[1]:
        # A mirror image that stayed would give a real image's line away.
        assert set(columns) - {0} <= set(110 - columns)
    else:
        assert list(columns) == list(range(41, 41 + len(columns)))


def test_a_poor_model_gives_way_to_the_classical_solver_and_says_so(image, mask):
    untrained = UnrolledNetwork(
        replace(task_named("mri").architectures["fast"], width=4, iterations=1)
    )
    kspace = mask * dft(image)
    result = tfunroll.reconstruct_mri(kspace, model=untrained)
    assert result.solver == "classical" and "classical" in result.risk.reason
    assert error(result.image, image) < error(inverse_dft(kspace), image) / 2
    assert tfunroll.reconstruct_mri(kspace, model=untrained, fallback=False).solver == "network"


def test_a_blank_slice_stays_blank():
    result = tfunroll.reconstruct_mri(np.zeros((3, 20, 20)))
    assert result.image.shape == (20, 20) and not result.image.any()


def test_bad_input_is_named(image, mask, maps):
    kspace, coils = dft(image), dft(maps * image)
    line = np.linspace([-0.5, 0], [0.5, 0], 9)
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
        ((coils,), {"calibration": coils[:2]}, "calibration scan has 2 coils"),
        ((coils,), {"calibration": 0 * coils}, "all zero"),
        ((coils,), {"noise": np.ones((64, 4))}, "noise scan is"),
        ((coils,), {"phase_reference": np.ones(3)}, "4 weights"),
        ((coils,), {"density": 1}, "need a trajectory"),
        ((coils,), {"shape": (50, 50)}, "smaller than"),
        ((np.ones((4, 9)),), {"trajectory": np.ones((9, 3))}, "row then column"),
        ((np.ones((9, 4)),), {"trajectory": line, "shape": SIDES}, "coils by the trajectory's"),
        ((np.ones(9),), {"trajectory": line}, "needs shape"),
        ((np.ones(9),), {"trajectory": line, "shape": (9, 0)}, "shape must be"),
        ((np.ones(9),), {"trajectory": 110 * line, "shape": SIDES}, "cycles a pixel"),
        ((np.ones(9),), {"trajectory": line, "shape": SIDES, "density": [1, 2]}, "density is"),
        ((kspace, None, "denoise"), {}, "trained to denoise"),
    ]:
        with pytest.raises(tfunroll.InputError, match=message):
            tfunroll.reconstruct_mri(*arguments, **options)


@pytest.mark.parametrize("name", ["T2_single_channel.mat", "full.cfl"])
def test_measured_data_is_far_better_than_zero_filled(name, data):
    full = read_slice(open_scan(data / "mri/original" / name), 0)
    (trial,) = mri_trials(cached_model("mri"), [full], "poisson:25", 0)
    assert trial.scores["psnr"] > trial.scores["input_psnr"] + 3
