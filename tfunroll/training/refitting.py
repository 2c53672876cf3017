"""Many runs of one network through Keras's `fit`, with their validation curves."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from tfunroll.errors import InputError
from tfunroll.io import atomic_path
from tfunroll.io.reporting import one_line_errors
from tfunroll.training.experiment import Experiment
from tfunroll.training.keras_loop import RATE_STEPS, Objective, Pace, assign, copies, prefetched
from tfunroll.training.recipe import Budget, Diverged
from tfunroll.types import Tensor

VALIDATIONS = 40
CHECKPOINT_SECONDS = 120.0
"""A run that is shorter than this leaves no checkpoint, and is repeated if it is interrupted."""


class Point(NamedTuple):
    """Of a validation curve."""

    step: int
    score: float
    training_loss: float
    seconds: float


class Compiled(keras.Model):
    """A function of a network's weights. `predict_on_batch` compiles it, under any backend."""

    def __init__(self, network: keras.Model, function: Callable[[Any], Any]) -> None:
        super().__init__(autocast=False)
        self.network = network
        self._function = function
        self.built = True

    def call(self, inputs: Any) -> Any:
        return self._function(inputs)


class Refitter:
    """Trains one network many times over, for a fixed number of steps, and compiles only once.

    The experiments must have the same architecture and loss. Their data, first weights and
    learning rates may differ.
    """

    def __init__(self, experiment: Experiment, steps: int) -> None:
        self.network, self.steps = experiment.network, steps
        self.stride = math.gcd(steps, RATE_STEPS)
        # TensorFlow gains nothing from several steps at once, and takes longer to trace them.
        at_once = 1 if keras.backend.backend() == "tensorflow" else self.stride
        self.objective = Objective(experiment, at_once)
        self.objective.optimizer.build(self.network.trainable_variables)

    def fit(
        self,
        experiment: Experiment,
        score: Callable[[], float],
        checkpoint: Path,
        watch: Callable[[Point], None],
    ) -> tuple[list[Point], list[Tensor]]:
        """The validation curve, and the weights with the highest `score`.

        The experiment is left with this network, and the network with the last weights.
        """
        assign(self.network.weights, experiment.network.weights)
        experiment.network = self.network
        for variable in self.objective.optimizer.variables:
            variable.assign(ops.zeros(variable.shape, variable.dtype))
        every = self.stride * math.ceil(self.steps / self.stride / VALIDATIONS)
        due = {*range(every, self.steps, every), self.steps}
        validation = _Validation(score, due, checkpoint, watch)
        if checkpoint.exists():
            validation.resume(self.objective)
        if (first := validation.first_step) < self.steps:
            callbacks = [Pace(experiment, Budget(self.steps), None, first), validation]
            batches = prefetched(experiment.batch, range(first, self.steps), 2 * self.stride)
            inputs = ((batch,) for batch in batches)
            self.objective.fit(inputs, callbacks=callbacks, shuffle=False, verbose=0)
        return validation.curve, validation.best


class _Validation(keras.callbacks.Callback):
    def __init__(
        self,
        score: Callable[[], float],
        due: set[int],
        checkpoint: Path,
        watch: Callable[[Point], None],
    ) -> None:
        super().__init__()
        self.score, self.due, self.checkpoint, self.watch = score, due, checkpoint, watch
        self.origin, self.saved, self.first_step = time.monotonic(), 0.0, 0
        self.curve: list[Point] = []
        self.best: list[Tensor] = []

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if (step := self.first_step + batch + 1) not in self.due:
            return
        # Asking for the model is what brings JAX's state back into its variables.
        objective, score = self.model, self.score()
        if not math.isfinite(score):
            raise Diverged(step)
        if all(score > point.score for point in self.curve):
            self.best = copies(objective.network.weights)
        seconds = time.monotonic() - self.origin
        self.curve.append(Point(step, score, float(logs["loss"]), seconds))
        if seconds - self.saved > CHECKPOINT_SECONDS or (self.saved and step == max(self.due)):
            self.saved = seconds
            with atomic_path(self.checkpoint) as draft, draft.open("wb") as file:
                np.savez(file, self.curve, *map(ops.convert_to_numpy, objective.state + self.best))
        self.watch(self.curve[-1])

    def resume(self, objective: Objective) -> None:
        errors = one_line_errors(f"Cannot resume from {self.checkpoint}", "delete it to go on")
        with errors, np.load(self.checkpoint) as stored:
            curve, *values = stored.values()
        count = len(objective.state)
        if len(values) != count + len(objective.network.weights):
            raise InputError(f"{self.checkpoint} is of another network; delete it to go on")
        assign(objective.state, values[:count])
        self.best = values[count:]
        self.curve = [Point(int(step), *rest) for step, *rest in curve.tolist()]
        self.first_step, self.saved = self.curve[-1].step, self.curve[-1].seconds
        self.origin -= self.saved
