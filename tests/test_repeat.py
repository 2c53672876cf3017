"""The error from a second capture."""

import numpy as np
import pytest
import scipy.ndimage
from pictures import miss

import tfunroll
from tfunroll.risk.repeat import assess_by_repeat


def strange_noise(shape, rng):
    """Skewed, correlated, and louder on the right: nothing that the model assumes."""
    noise = scipy.ndimage.uniform_filter1d(rng.exponential(size=shape) - 1, 3, axis=0)
    return noise * np.linspace(8, 40, shape[1])


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (0.97, 4)])
def test_a_repeat_gives_the_error_of_any_noise(gain, offset, camera, rng):
    first, second = (camera + strange_noise(camera.shape, rng) for _ in range(2))
    result = tfunroll.denoise(first, repeat=gain * second + offset)
    assert result.risk.method == "a repeated capture" and miss(result, camera) < 0.4
    assert result.risk.error_map[:, -40:].mean() > 1.5 * result.risk.error_map[:, :40].mean()


def test_the_interval_covers_the_truth(camera, rng):
    clean, covered = camera[:128, 100:228, None], []
    for _ in range(100):
        first, second = rng.normal(clean, 20, (2, *clean.shape))
        denoised = scipy.ndimage.gaussian_filter(first, (1, 1, 0))
        estimate = assess_by_repeat(first, second, denoised)
        covered.append(
            abs(estimate.mse - np.mean((denoised - clean) ** 2)) ** 2 < 3.84 * estimate.variance
        )
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize(
    ("second", "reason"),
    [
        (lambda x, rng: rng.normal(np.roll(x, 7, 1), 10), "aligned"),
        (
            lambda x, rng: rng.normal(scipy.ndimage.shift(x, (0.4, 0, 0), mode="reflect"), 10),
            "aligned",
        ),
        (lambda x, rng: rng.normal(x / 2, 10), "bright"),
        (lambda x, rng: rng.normal(x[::-1], 10), "repeat"),
        (lambda x, rng: x, "more or less noise"),
        (lambda x, rng: np.random.default_rng(1).normal(x, 10), "same capture"),
    ],
)
def test_an_unfit_repeat_is_refused(second, reason, camera, rng):
    clean = camera[..., None].astype(float)
    first = np.random.default_rng(1).normal(clean, 10)
    assert reason in assess_by_repeat(first, second(clean, rng), rng.normal(clean, 4)).reason
