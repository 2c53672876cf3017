"""Requests that TF-Serving replays on loading a model, so that users' first ones are not slow."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from tfunroll.deploy.protos import PredictionLog, predict_request
from tfunroll.models.speech import SpeechDecoder
from tfunroll.noise.profile import white_profile
from tfunroll.restore.speech import speech_identity
from tfunroll.types import Array

WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"


def write_warmup(network: keras.Model, name: str, version: Path) -> None:
    """One request, for the default signature: each one would delay the start by seconds."""
    (version / WARMUP_FILE).parent.mkdir()
    with tf.io.TFRecordWriter(str(version / WARMUP_FILE)) as writer:
        inputs = example_inputs(network, input_ranks(version)["serving_default"], 32)
        request = predict_request(name, "serving_default", inputs)
        writer.write(PredictionLog(predict_log={"request": request}).SerializeToString())


def signature_definitions(version: Path) -> dict[str, Any]:
    saved = saved_model_pb2.SavedModel.FromString((version / "saved_model.pb").read_bytes())
    definitions = saved.meta_graphs[0].signature_def
    return {name: definitions[name] for name in sorted(definitions) if not name.startswith("__")}


def input_ranks(version: Path) -> dict[str, dict[str, int]]:
    return {
        name: {key: len(tensor.tensor_shape.dim) for key, tensor in definition.inputs.items()}
        for name, definition in signature_definitions(version).items()
    }


def example_inputs(network: keras.Model, ranks: dict[str, int], side: int) -> dict[str, Array]:
    """A valid batch of one, for a signature whose inputs have these names and ranks."""
    rng = np.random.default_rng(0)
    picture = rng.normal(128, 20, (side, side, 1)).clip(0, 255)
    values = {
        "image": picture,
        "image_bytes": tf.io.encode_png(picture.astype(np.uint8)).numpy(),
        "noise": white_profile(20, 1).packed(),
        "kernel": np.ones((5, 5)),
        "kspace": rng.normal(size=(*[8] * (ranks.get("kspace", 4) - 4), side, side, 2)),
        "sensitivities": rng.normal(size=(8, side, side, 2)),
        "gridded": rng.normal(size=(1, side, side, 2)),
        "response": np.ones((side, side)),
        "maps": rng.normal(size=(1, 8, side, side, 2)),
        "mask": rng.random((side, side)) < 0.3,
        **{"sigma": 20, "contrast": 50, "factor": 2, "box": 0},
    }
    if isinstance(network, SpeechDecoder):
        frames = [side] * (ranks["measurements"] - 2)
        values["measurements"] = rng.normal(size=(*frames, network.architecture.measurements))
        values["matrix"] = speech_identity(network).encode()
    kinds = {key: object if isinstance(values[key], bytes) else np.float32 for key in ranks}
    return {key: np.array([values[key]], kind) for key, kind in kinds.items()}
