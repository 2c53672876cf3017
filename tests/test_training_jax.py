"""Training through Keras's `fit` under JAX, in a process that cannot import TensorFlow."""

import os
import subprocess
import sys

import pytest
from pictures import rmse

import tfunroll

SCRIPT = """
import sys
sys.modules["tensorflow"] = None
import numpy as np, skimage.data, tfunroll
from tfunroll.task import NAMES, task_named

images = list(skimage.data.camera().reshape(8, 64, 512))
small = {"preset": "full", "width": 8, "blocks": 1, "iterations": 1, "patch_size": 24}
run = {"steps": 500, "learning_rate": 0.01, "out": sys.argv[1]}
tfunroll.fit(images, task="upscale", factor=2, downsampling="box", sigma=0, **run, **small)

import jax
from tfunroll.training.keras_loop import Objective

assert all(map(task_named, NAMES))
for task in "denoise", "deblur", "inpaint", "mri":
    experiment = task_named(task).settings(images, task=task, batch_size=2, **small).experiment()
    assert jax.eval_shape(Objective(experiment), experiment.batch(0)).shape == (2,)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("jax")
    environment = os.environ | {"KERAS_BACKEND": "jax", "TFUNROLL_WORKERS": "1"}
    command = [sys.executable, "-c", SCRIPT, out]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)
    assert process.returncode == 0, process.stderr
    return out


@pytest.mark.slow
def test_what_jax_learned_runs_under_tensorflow(folder, camera):
    model, small = tfunroll.load_model(folder), camera.reshape(160, 2, 160, 2).mean(axis=(1, 3))
    assert (model.card.training["backend"], model.card.training["steps"]) == ("jax", 500)
    untrained = type(model)(model.architecture)
    after, before = (
        rmse(tfunroll.upscale(small, 2, x, sigma=0, downsampling="box").image, camera)
        for x in (model, untrained)
    )
    assert after < 0.98 * before
