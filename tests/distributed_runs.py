"""Short runs of each kind that can go wrong on several replicas. It is a script for workers too."""

import gc
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import skimage.data

import tfunroll
from tfunroll import runtime

CLEAN = list(skimage.data.camera()[100:340, 150:310].reshape(12, 40, 80))
NOISY = list(np.random.default_rng(0).normal(np.ones((2, 128, 128)) * np.arange(128), 20))
TINY = {"width": 4, "iterations": 1, "patch_size": 24, "batch_size": 4}
RUNS = {
    "batch normalisation": TINY | {"data": CLEAN, "preset": "paper", "samples": 16},
    "sure": TINY | {"data": NOISY, "loss": "sure", "sigma": 20},
    "mri": TINY | {"data": CLEAN, "task": "mri", "coils": 2, "mask": "poisson:40"},
    "speech": {
        "data": [np.ravel(x) / 255 for x in NOISY],
        "task": "speech",
        "layers": 1,
        "width": 4,
    },
}


def train_all(folder, strategy=None, kinds=RUNS):
    """The weights are stored where a test finds them, whether this process is the chief or not."""
    for name in kinds:
        # Pictures and sounds take longer than these runs, and have nothing to do with replicas.
        with mock.patch.multiple(
            "tfunroll.training.speech.clips.Clips", show=mock.DEFAULT, save_picture=mock.DEFAULT
        ):
            model = tfunroll.fit(
                **RUNS[name], steps=12, out=folder / name, strategy=strategy, verbose=False
            )
        folder.mkdir(exist_ok=True)
        np.savez(folder / f"{name}.npz", *model.get_weights())


if __name__ == "__main__":
    # Exports take longer than these runs, and have nothing to do with replicas.
    runtime.start()
    import tensorflow as tf

    from tfunroll.training import tensorflow_run

    tensorflow_run.export = lambda *_: None

    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    strategy = None
    if "--two-devices" in sys.argv:
        (cpu,) = tf.config.list_physical_devices("CPU")
        tf.config.set_logical_device_configuration(
            cpu, [tf.config.LogicalDeviceConfiguration()] * 2
        )
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    gc.freeze()
    train_all(Path(sys.argv[1]), strategy, [x for x in sys.argv if x in RUNS] or RUNS)
