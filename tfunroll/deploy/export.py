"""Writing SavedModels in the versioned layout that TF-Serving reads."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import keras
import tensorflow as tf

from tfunroll.errors import InputError
from tfunroll.layers.precision import forced_precision
from tfunroll.models.volumes import VolumeNetwork
from tfunroll.noise.estimation import shipped_estimator
from tfunroll.task import task_named


def latest_version(folder: Path) -> int:
    """The version that TF-Serving would serve from `folder`, or 0 if there is none."""
    return max((int(path.name) for path in folder.glob("*") if path.name.isdecimal()), default=0)


def export(
    network: keras.Model,
    task: str,
    folder: Path,
    precision: str = "float32",
    add_assets: Callable[[Path], None] = lambda draft: None,
) -> Path:
    """Write `network` to the next integer-named subfolder, and return that.

    The server's processor may lack the bfloat16 that this one has, so that is not the default.
    """
    if isinstance(network, VolumeNetwork):
        raise InputError("a model for volumes cannot be exported")
    if not (signatures := task_named(task).signatures):
        raise InputError("the model was trained for a user's operator, which is not stored with it")
    with forced_precision(precision):
        portable = type(network)(network.architecture)
    portable.set_weights(network.get_weights())
    portable.card = network.card

    module = tf.Module()
    helpers = [shipped_estimator()] if task in ("denoise", "deblur", "upscale") else []
    module.weights = [weight.value for model in (portable, *helpers) for weight in model.weights]
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as scratch:
        draft = Path(scratch, "model")
        tf.saved_model.save(module, str(draft), signatures=signatures(portable))
        add_assets(draft)
        # A rename is atomic, and fails rather than replace a version that appeared just now.
        return draft.rename(folder / str(latest_version(folder) + 1))
