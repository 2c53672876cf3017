"""All that a run has learned so far, and its checkpoints."""

import math
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.python.training.checkpoint_state_pb2 import CheckpointState

from tfunroll.training.run_folder import damaged
from tfunroll.training.workers import from_chief


class State:
    """That of the chief's latest checkpoint, if any. Other workers have no `checkpoints`."""

    def __init__(
        self,
        network: keras.Model,
        optimizer: keras.Optimizer,
        checkpoints: Path | None,
        strategy: tf.distribute.Strategy,
    ) -> None:
        self.network = network
        self.seconds = tf.Variable(0.0, dtype=tf.float64)
        self.best_loss = tf.Variable(math.inf)
        self.best_weights = [tf.Variable(weight) for weight in network.get_weights()]
        parts = {
            "weights": [variable.value for variable in network.weights],
            "optimizer": [variable.value for variable in optimizer.variables],
            "seconds": self.seconds,
            "best_loss": self.best_loss,
            "best_weights": self.best_weights,
        }
        self._manager = None
        if checkpoints:
            _check_readable(checkpoints)
            self._manager = tf.train.CheckpointManager(tf.train.Checkpoint(**parts), checkpoints, 2)
            self._manager.restore_or_initialize()
        # Workers need no shared disk.
        variables = tf.nest.flatten(parts)
        for variable, value in zip(variables, from_chief(strategy, variables), strict=True):
            variable.assign(value)

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(weight).all() for weight in self.network.get_weights())

    def save(self, seconds: float) -> None:
        self.seconds.assign(seconds)
        if self._manager:
            self._manager.save()

    def keep_if_best(self, validation_loss: float) -> None:
        if validation_loss < self.best_loss:
            self.best_loss.assign(validation_loss)
            for best, weight in zip(self.best_weights, self.network.get_weights(), strict=True):
                best.assign(weight)

    def return_to_best(self) -> None:
        self.network.set_weights([weight.numpy() for weight in self.best_weights])


def _check_readable(checkpoints: Path) -> None:
    """TensorFlow would take a damaged list of checkpoints for none, and a failed restoration goes
    on warning until the program ends."""
    listing = checkpoints / "checkpoint"
    if not listing.exists():
        return
    try:
        latest = text_format.Parse(listing.read_bytes(), CheckpointState()).model_checkpoint_path
        reader = tf.train.load_checkpoint(str(checkpoints / (latest or "none")))
        for name in reader.get_variable_to_shape_map():
            reader.get_tensor(name)
    # The reader turns its C++ statuses into several of Python's own exceptions.
    except (
        text_format.ParseError,
        tf.errors.OpError,
        ValueError,
        IndexError,
        RuntimeError,
    ) as error:
        raise damaged(checkpoints) from error
