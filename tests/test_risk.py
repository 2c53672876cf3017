import shutil
from functools import partial

import numpy as np
import pytest
import scipy.ndimage
import tensorflow as tf
from click.testing import CliRunner
from pictures import as_jpeg, is_honest, miss, rmse
from PIL import Image

import tfunroll
import train.calibrate
from tfunroll import risk
from tfunroll.models.card import read_card
from tfunroll.models.tiles import Tiling
from tfunroll.risk.plane import Subject, sure
from tfunroll.risk.sensitivity import finite_difference
from tfunroll.training.calibration import fit_calibration


def white(clean, sigma, rng):
    return clean + rng.normal(0, sigma, clean.shape)


def test_divergence_matches_the_exact_jacobian(shipped, rng):
    noisy = tf.constant(rng.normal(0, 1.5, (1, 9, 8, 1)), tf.float32)

    def denoiser(images):
        return shipped.unroll(images, [1.0])[-1]

    copies = tf.repeat(noisy, 72, axis=0)
    with tf.GradientTape() as tape:
        tape.watch(copies)
        diagonal = tf.linalg.diag_part(tf.reshape(denoiser(copies), (72, 72)))
    jacobian = tape.gradient(diagonal, copies).numpy().reshape(72, 72)

    samples = risk.divergence(denoiser, tf.repeat(noisy, 500, axis=0), probes=2).numpy()
    symmetric = (jacobian + jacobian.T) / 2
    variance = float(np.sum(symmetric**2) - np.sum(np.diag(symmetric) ** 2))
    assert samples.mean() == pytest.approx(np.trace(jacobian), abs=4 * np.sqrt(variance / 500))
    assert samples.var() == pytest.approx(variance, rel=0.3)


@pytest.mark.parametrize("picture", ["camera", "astronaut"])
@pytest.mark.parametrize(
    ("sigma", "method", "tolerance"), [(20, "SURE", 0.5), (None, "DOF identity", 1.4)]
)
def test_the_figures_match_the_truth(picture, sigma, method, tolerance, request, rng):
    clean = request.getfixturevalue(picture)
    noisy = white(clean, 20, rng)
    result = tfunroll.denoise(noisy, sigma, peak=255)
    figures, error = result.risk, result.image - clean
    assert (figures.method, figures.reason) == (method, None)
    assert miss(result, clean) < tolerance
    assert figures.psnr == pytest.approx(20 * np.log10(255 / figures.rmse))
    low, high = figures.interval
    # The camera's own grain passes for noise, which puts the truth at the very end of the interval.
    assert low - 0.1 < 20 * np.log10(255 / rmse(result.image, clean)) < high < low + 3
    assert figures.rss == pytest.approx(np.sum((result.image - noisy) ** 2), rel=1e-4)
    assert np.mean(figures.error_map**2) == pytest.approx(figures.rmse**2, rel=1e-3)
    local = scipy.ndimage.gaussian_filter(error**2, 4, axes=(0, 1))
    assert np.corrcoef(local.ravel(), figures.error_map.ravel() ** 2)[0, 1] > 0.7


def test_the_risk_scales_with_the_units_and_ignores_later_edits(camera, rng):
    noisy = white(camera[:128, :128], 15, rng)
    tiny = noisy * 1e-7
    result = tfunroll.denoise(tiny)
    tiny[:] = 0
    assert result.risk.rmse * 1e7 == pytest.approx(tfunroll.denoise(noisy).risk.rmse, rel=0.01)


@pytest.mark.parametrize("sigma", [30, None])
def test_clipping_rules_out_sure(sigma, camera, rng):
    noisy = white(camera, 30, rng).round().clip(0, 255).astype(np.uint8)
    result = tfunroll.denoise(noisy, sigma)
    assert result.risk.method == "DOF identity"
    assert sigma is None or "clipped" in result.risk.reason
    assert miss(result, camera) < 1


@pytest.mark.parametrize("claimed", [16, 22, 40])
def test_a_wrong_sigma_is_noticed(claimed, camera, rng):
    result = tfunroll.denoise(white(camera, 20, rng), claimed)
    assert "true σ" in result.risk.reason
    assert result.risk.sigma == pytest.approx(20, rel=0.03)
    assert miss(result, camera) < 1.5


def test_a_blank_border_does_not_pass_for_low_noise(camera, rng):
    clean, noisy = (np.pad(x, 30, constant_values=128) for x in (camera, white(camera, 20, rng)))
    result = tfunroll.denoise(noisy)
    assert result.sigma == pytest.approx(20, rel=0.04)
    assert is_honest(result, clean)


@pytest.mark.parametrize("photons", [30, 300])
def test_photon_noise_is_measured_and_removed(photons, camera, rng):
    clean = 100 + 4 * photons * camera / 255
    noisy = white(100 + 4 * rng.poisson(photons * camera / 255), 5, rng).round().astype(np.uint16)
    result = tfunroll.denoise(noisy)
    assert result.noise[0].gain == pytest.approx(4, rel=0.15)
    assert "Poisson" in result.risk.method
    assert miss(result, clean) < 1
    assert abs(np.mean(result.image - clean)) < 0.03 * result.sigma
    as_white = tfunroll.denoise(noisy, noise="white")
    assert rmse(result.image, clean) < 0.9 * rmse(as_white.image, clean)


def test_few_photons_get_no_wrong_figure(camera, rng):
    clean = 3 * camera / 255
    noisy = rng.poisson(clean).astype(np.float32)
    result = tfunroll.denoise(noisy)
    assert rmse(result.image, clean) < 0.3 * rmse(noisy, clean)
    assert result.risk.reason if result.risk.psnr is None else is_honest(result, clean)


def test_channels_may_have_different_noise(astronaut, rng):
    result = tfunroll.denoise(white(astronaut, np.array([8, 15, 30]), rng))
    (noise,) = result.noise
    assert noise.sigma == pytest.approx(np.sqrt(np.mean(np.square([8, 15, 30]))), rel=0.1)
    assert miss(result, astronaut) < 1.2


@pytest.mark.parametrize("sigma", [None, 8])
def test_correlated_noise_is_removed_and_rules_out_sure(sigma, astronaut, rng):
    clean = scipy.ndimage.zoom(astronaut[:160, :160], (2, 2, 1))
    noisy = as_jpeg(
        clean + scipy.ndimage.gaussian_filter(white(0 * clean, 20, rng), (0.7, 0.7, 0)), 95
    )
    result = tfunroll.denoise(noisy, sigma)
    assert rmse(result.image, clean) < 0.8 * rmse(noisy, clean)
    if sigma:
        assert result.risk.psnr is None and "needs white noise" in result.risk.reason
    else:
        assert is_honest(result, clean)


def test_a_stack_combines_its_planes(camera, rng):
    noisy = np.stack([white(camera[:160, :160], sigma, rng) for sigma in (10, 30)])
    apart = [tfunroll.denoise(plane).risk for plane in noisy]
    together = tfunroll.denoise(noisy, stack_axis=0).risk
    assert together.rmse**2 == pytest.approx(np.mean([each.rmse**2 for each in apart]))
    assert together.dof == pytest.approx(sum(each.dof for each in apart))
    np.testing.assert_allclose(together.error_map[1], apart[1].error_map, rtol=1e-5)


def test_the_calibrate_command_records_its_fit_or_refuses_few_copies(
    shipped, camera, tmp_path, monkeypatch
):
    model = shutil.copytree(shipped.folder, tmp_path / "model")
    for index, tile in enumerate(camera.reshape(4, 80, 4, 80)[:, :, 1]):
        Image.fromarray(tile.astype(np.uint8)).save(tmp_path / f"{index}.png")

    def run(copies):
        arguments = [str(model), "--data", str(tmp_path), "--copies", copies]
        return CliRunner().invoke(train.calibrate.main, arguments)

    monkeypatch.setattr("tfunroll.training.calibration.FEW_CASES", 8)
    monkeypatch.setattr("tfunroll.load_model", lambda _: shipped)  # Which is traced already.
    monkeypatch.setattr(shipped, "folder", model)
    assert "needs 8 usable copies" in run("1").stderr
    assert run("3").exit_code == 0
    calibration = read_card(model).calibration
    assert 8 <= calibration["cases"] <= 14 and calibration["data"] == tmp_path.name


def test_an_uncalibrated_model_borrows_the_shipped_ones_calibration(small_network, camera, rng):
    assert miss(tfunroll.denoise(white(camera, 25, rng), model=small_network()), camera) < 0.6


def box_blur(image):
    return scipy.ndimage.uniform_filter(image, 3, mode="wrap")


def differentiable_box_blur(image):
    return sum(tf.roll(image, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1)) / 9


@pytest.mark.parametrize("sigma", [20, None])
@pytest.mark.parametrize(
    ("denoiser", "black_box"), [(box_blur, True), (differentiable_box_blur, False)]
)
def test_a_users_denoiser(denoiser, black_box, sigma, camera, rng):
    noisy = white(camera, 20, rng)
    figures = risk.estimate(denoiser, noisy, sigma, black_box=black_box)
    assert figures.dof == pytest.approx(camera.size / 9, rel=0.03)
    assert figures.rmse == pytest.approx(rmse(box_blur(noisy), camera), rel=0.04)
    local = scipy.ndimage.gaussian_filter((box_blur(noisy) - camera) ** 2, 4)
    assert np.corrcoef(local.ravel(), figures.error_map.ravel() ** 2)[0, 1] > 0.8


def test_a_denoiser_without_gradients_is_named(camera, rng):
    with pytest.raises(tfunroll.InputError, match="black box"):
        risk.estimate(box_blur, white(camera, 20, rng), 20)


def test_sures_interval_covers_the_truth(camera):
    clean, rng = camera[100:164, 100:164, None], np.random.default_rng(5)
    covered = []
    for _ in range(150):
        noisy = white(clean, 20, rng)
        subject = Subject(noisy, box_blur(noisy), partial(finite_difference, box_blur), Tiling())
        estimate, _ = sure(subject, 20)
        error = estimate.mse - np.mean((box_blur(noisy) - clean) ** 2)
        covered.append(abs(error) < 1.96 * np.sqrt(estimate.variance))
    assert 0.9 < np.mean(covered) < 0.995


def test_calibration_recovers_a_known_law(rng):
    features = np.float32(np.column_stack([np.ones(1500), rng.uniform(-2, 2, 1500)]))
    correction, spread = 0.5 * np.abs(features[:, 1]), np.exp(features @ [-2.0, 0.3])
    fitted = fit_calibration(features, rng.normal(correction, spread))(features)
    assert rmse(fitted[0], correction) < 0.04 and rmse(fitted[1] / spread, 1) < 0.12


@pytest.mark.parametrize("flaw", ["in places", "hot pixels", "stripes"])
def test_a_sigma_that_is_not_the_whole_story_gets_no_wrong_figure(flaw, camera, rng):
    noisy = white(camera, 10, rng)
    if flaw == "in places":
        noisy[:, -60:] = white(camera[:, -60:], 25, rng)
    elif flaw == "hot pixels":
        noisy[rng.random(noisy.shape) < 0.002] += 150
    else:
        noisy += rng.normal(0, 5, (len(noisy), 1))
    result = tfunroll.denoise(noisy, 10)
    assert result.risk.reason if result.risk.psnr is None else miss(result, camera) < 2


def test_a_thumbnail_is_checked_against_its_sigma_too(camera, rng):
    result = tfunroll.denoise(white(camera[:24, :24], 25, rng), 5)
    assert "true σ" in result.risk.reason
    assert result.risk.psnr is None or miss(result, camera[:24, :24]) < 1
