from unittest import mock

import pytest
import tensorflow as tf

import tfunroll
from tfunroll.io.mri import to_kspace


def undersampled(image):
    kspace = to_kspace(image.astype("complex64"))
    kspace[:, 1:9:2] = 0
    return kspace


@pytest.mark.parametrize(
    "restore",
    [
        lambda image, _: tfunroll.denoise(image),
        lambda image, width: tfunroll.deblur(image, f"gaussian:{width}"),
        lambda image, width: tfunroll.upscale(image, 1 + width),
        lambda image, _: tfunroll.reconstruct_mri(undersampled(image)),
    ],
    ids=["denoise", "deblur", "upscale", "mri"],
)
def test_a_new_size_kernel_or_factor_traces_nothing(restore, camera, rng):
    noisy = rng.normal(camera, 25).clip(0, 255)
    assert restore(noisy[:48, :48], 1).risk
    with mock.patch.object(tf.Graph, "__init__", side_effect=AssertionError("traced")):
        assert restore(noisy[:53, :41], 2).risk
        with pytest.raises(AssertionError, match="traced"):
            tf.function(tf.abs)(1.0)
