"""Writing SavedModels in the versioned layout that TF-Serving reads."""

from pathlib import Path

import keras
import tensorflow as tf

from tfunroll.deploy.signatures import SIGNATURES
from tfunroll.errors import InputError
from tfunroll.io import atomic_path
from tfunroll.layers.precision import forced_precision


def latest_version(folder: Path) -> int:
    """The version that TF-Serving would serve from `folder`, or 0 if there is none."""
    return max((int(path.name) for path in folder.glob("*") if path.name.isdecimal()), default=0)


def export(network: keras.Model, task: str, folder: Path) -> Path:
    """Write `network` in float32 to the next integer-named subfolder, and return that."""
    if task not in SIGNATURES:
        raise InputError("the model was trained for a user's operator, which is not stored with it")
    target = folder / str(latest_version(folder) + 1)
    # The server's processor may lack the bfloat16 that this one has.
    with forced_precision("float32"):
        portable = type(network)(network.architecture)
    portable.set_weights(network.get_weights())

    module = tf.Module()
    module.weights = [weight.value for weight in portable.weights]
    with atomic_path(target) as draft:
        tf.saved_model.save(module, str(draft), signatures=SIGNATURES[task](portable))
    return target
