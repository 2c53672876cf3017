"""Denoising along a depth axis."""

import functools

import numpy as np
import pytest
import scipy.ndimage
import skimage.data
from hypothesis import given, settings
from hypothesis import strategies as st

import tfunroll
from tfunroll import InputError, denoise
from tfunroll.models import boxes
from tfunroll.planes import as_volumes
from tfunroll.restore import progress
from tfunroll.restore.volumes import DEPTH_REACH

SIGMA = 20


def decibels(result, clean):
    return -10 * np.log10(np.mean(np.square(result - clean)))


def noisy_copy(clean):
    return np.random.default_rng(0).normal(clean, SIGMA)


@functools.cache
def tissue():
    field = scipy.ndimage.gaussian_filter(np.random.default_rng(1).normal(size=(10, 45, 50)), 2.5)
    clean = 120 + 60 * np.tanh(3 * field / field.std())
    return clean, noisy_copy(clean), denoise(noisy_copy(clean), SIGMA, depth_axis=0)


def test_neighbouring_planes_help_each_other():
    clean, noisy, result = tissue()
    alone = denoise(noisy, SIGMA, stack_axis=0).image
    assert decibels(result.image, clean) > decibels(alone, clean) + 1


def test_unrelated_planes_cost_nothing():
    clean = skimage.data.camera()[128:224, 160:352].reshape(2, 48, 4, 48).swapaxes(1, 2)
    clean = clean.reshape(8, 48, 48)[[0, 6, 3, 5, 2, 4]]
    both = (denoise(noisy_copy(clean), SIGMA, **{axis: 0}) for axis in ("depth_axis", "stack_axis"))
    together, alone = (decibels(result.image, clean) for result in both)
    assert together > alone - 0.15


def test_a_flash_stays_in_its_frame():
    still = noisy_copy(np.tile(skimage.data.camera()[60:92, 200:232], (5, 1, 1)))
    flashed = still.copy()
    flashed[2, 12:18, 12:18] += 200
    before, after = (
        denoise(x, SIGMA, depth_axis=0).image[:, 12:18, 12:18] for x in (still, flashed)
    )
    shares = (after - before).mean(axis=(1, 2)) / 200
    assert shares[2] > 0.9 and np.abs(shares[[1, 3]]).max() < 0.03


@pytest.mark.parametrize("sigma", [SIGMA, None])
def test_the_error_estimate_follows_the_gain(sigma):
    clean, noisy, result = tissue()
    result = result if sigma else denoise(noisy, depth_axis=0)
    low, high = result.risk.interval
    assert low < decibels(result.image, clean) < high < low + (3 if sigma else 6)
    assert result.risk.error_map.shape == clean.shape
    assert np.mean(result.risk.error_map**2) == pytest.approx(result.risk.rmse**2, rel=0.01)


def test_slabs_and_boxes_agree_with_the_whole(monkeypatch):
    noisy = noisy_copy(np.zeros((4 * DEPTH_REACH + 4, 8, 70)) + np.arange(70))
    whole = denoise(noisy, SIGMA, depth_axis=0).image
    slab = denoise(noisy[: DEPTH_REACH + 2], SIGMA, depth_axis=0).image
    np.testing.assert_allclose(slab[:2], whole[:2], atol=0.05)
    monkeypatch.setattr(boxes, "NETWORK_VOXELS", 11_000)
    np.testing.assert_allclose(denoise(noisy, SIGMA, depth_axis=0).image, whole, atol=0.05 * SIGMA)


def test_each_volume_and_channel_is_its_own_in_any_layout():
    first = tissue()[1][:3, :14, :17]
    volumes = np.array([[first, first[::-1]], [300 - first, 0 * first]])
    arranged = volumes.transpose(3, 1, 4, 0, 2)
    result = denoise(arranged, SIGMA, channel_axis=1, stack_axis=3, depth_axis=-1).image
    for stack, channel in np.ndindex(2, 2):
        expected = denoise(volumes[stack, channel], SIGMA, depth_axis=0).image
        np.testing.assert_allclose(
            result[:, channel, :, stack].transpose(2, 0, 1), expected, atol=1e-3
        )


def test_gaps_blank_planes_and_strength_carry_over():
    noisy = tissue()[1][:5, :16, :16].copy()
    noisy[1, 3:6, 3:6], noisy[3] = np.nan, 7
    full, half = (denoise(noisy, SIGMA, depth_axis=0, strength=x).image for x in (1, 0.5))
    assert np.array_equal(np.isnan(full), np.isnan(noisy)) and (full[3] == 7).all()
    np.testing.assert_allclose(half, (full + noisy) / 2, atol=0.05)


def test_a_long_run_shows_its_progress_unless_told_not_to(monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY", 0)
    for shown in True, False:
        denoise(tissue()[1][:2, :8, :8], SIGMA, depth_axis=0, progress=shown)
        assert ("denoising" in capsys.readouterr().err) == shown


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((8, 8), {}),
        ((4, 8, 8), {"stack_axis": 0}),
        ((4, 8, 8, 8), {}),
        ((4, 8, 8), {"channel_axis": 2}),
    ],
)
def test_axes_that_make_no_volume_are_refused(shape, axes):
    with pytest.raises(InputError, match="shape"):
        as_volumes(np.zeros(shape), depth_axis=0, **axes)


@given(
    st.tuples(*3 * [st.integers(1, 60)]),
    st.tuples(*3 * [st.integers(1, 9)]),
    st.integers(3000, 40_000),
)
@settings(max_examples=30, deadline=None, derandomize=True)
def test_boxes_cover_each_voxel_once(shape, reach, voxels):
    counts, weights = np.zeros((2, *shape))
    for box in boxes.boxes(shape, reach, voxels):
        counts[box.read][box.kept] += 1
        weights[box.read] += box.fading(reach)
    assert (counts == 1).all() and np.allclose(weights, 1)


def test_a_model_trained_on_own_volumes_is_used(tmp_path):
    clean, noisy, shipped = tissue()
    small = {"samples": 1, "steps": 2, "patch_size": 8, "batch_size": 1, "verbose": False}
    model = tfunroll.fit([clean], task="denoise3d", init="denoise3d", out=tmp_path, **small)
    assert model.card.data["name"] == "1 volumes" and "pretrained_on" in model.card.data
    model.project.kernel.assign(0 * model.project.kernel)
    ours = denoise(noisy, SIGMA, model, depth_axis=0).image
    assert not np.allclose(ours, shipped.image, atol=0.1)
    with pytest.raises(InputError, match="denoise3d"):
        denoise(noisy[0], SIGMA, tmp_path)
