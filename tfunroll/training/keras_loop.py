"""Training through Keras's own `fit`, for backends other than TensorFlow."""

import collections
import itertools
import logging
import math
import multiprocessing
import os
import pickle
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import fmean
from typing import Any

import keras
from keras import ops

from tfunroll.training.experiment import Experiment
from tfunroll.training.recipe import Budget, Diverged, Progress
from tfunroll.types import Example, Tensor

CHUNK = 16
"""The consecutive batches that a worker simulates at a time, as they share their files."""
RATE_STEPS = 25
"""Setting the rate fetches the whole state from the device, so it is not done at every step."""
SNAPSHOT_SECONDS = 30
RETREATS = 5

log = logging.getLogger(__name__)


class Objective(keras.Model):
    """An experiment as a model whose output is its loss, to be fitted to batches alone."""

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(autocast=False)
        self.network = experiment.network
        self._losses_of = experiment.loss
        self.built = True

    def call(self, example: Example, training: bool = False) -> Tensor:
        return self._losses_of(example, training)

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, *_: Any, **__: Any
    ) -> Tensor:
        return ops.mean(y_pred)


def fit_with_keras(
    experiment: Experiment, budget: Budget, snapshot: Callable[[Progress], None], parallel: bool
) -> Progress:
    """Train until the budget is spent. With `parallel`, other processes simulate the batches."""
    if keras.backend.backend() == "jax":
        import jax

        # A GPU would otherwise round the data step's products to ten bits.
        jax.config.update("jax_default_matmul_precision", "highest")
    objective, pace = Objective(experiment), _Pace(experiment, budget, snapshot)
    objective.compile(experiment.optimizer())
    workers = int(os.environ.get("TFUNROLL_WORKERS", (os.cpu_count() or 1) - 1)) * parallel
    with closing(_batches(experiment, workers)) as batches:
        objective.fit(((x,) for x in batches), callbacks=[pace], shuffle=False, verbose=0)
    return pace.progress


class _Pace(keras.callbacks.Callback):
    """Follows the recipe's schedule, and returns to the last snapshot if the loss is not finite."""

    def __init__(
        self, experiment: Experiment, budget: Budget, snapshot: Callable[[Progress], None]
    ) -> None:
        super().__init__()
        self.recipe, self.budget, self.snapshot = experiment.recipe, budget, snapshot
        self.origin, self.progress = time.monotonic(), Progress(0, 0.0)
        self.saved, self.retreats = 0.0, 0
        self.losses: list[float] = []

    def on_train_begin(self, logs: Any = None) -> None:
        self.model.optimizer.learning_rate = self.recipe.rate(0, 0)
        self.good = [variable.numpy() for variable in self._state()]

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        step, seconds = self.progress = Progress(batch + 1, time.monotonic() - self.origin)
        share = self.budget.progress(step, seconds)
        if share < 1 and step >= 2 * RATE_STEPS and step % RATE_STEPS:
            return
        model = self.model
        self.losses.append(float(logs["loss"]))
        model.reset_metrics()
        if not math.isfinite(self.losses[-1]):
            self._retreat(step)
        elif seconds - self.saved > SNAPSHOT_SECONDS:
            self.saved, self.good = seconds, [variable.numpy() for variable in self._state()]
            self.snapshot(self.progress)
            log.warning("step %d, %.0f%%: loss %.4f", step, 100 * share, fmean(self.losses))
            self.losses.clear()
        model.optimizer.learning_rate = self.recipe.rate(step, min(share, 1))
        model.stop_training = share >= 1

    def _retreat(self, step: int) -> None:
        for variable, value in zip(self._state(), self.good, strict=True):
            variable.assign(value)
        self.retreats += 1
        self.losses.clear()
        if self.retreats > RETREATS:
            raise Diverged(step)
        log.warning("the loss is not finite at step %d; going on from the last snapshot", step)

    def _state(self) -> list[keras.Variable]:
        return self.model.network.weights + self.model.optimizer.variables


def _batches(experiment: Experiment, workers: int) -> Any:
    # The first batch also fills the caches that the workers inherit.
    yield experiment.batch(0)
    if workers < 1 or "fork" not in multiprocessing.get_all_start_methods():
        yield from map(experiment.batch, itertools.count(1))
    _inherited["batch"] = experiment.batch
    # The workers use NumPy alone, so JAX's threads are not missed.
    warnings.filterwarnings("ignore", r"os\.fork\(\) was called")
    context = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(workers, context) as pool:
        chunks = (
            pool.submit(_simulate, first, Path(folder)) for first in itertools.count(1, CHUNK)
        )
        pending = collections.deque(itertools.islice(chunks, 2 * workers))
        try:
            while True:
                pending.append(next(chunks))
                yield from _loaded(pending.popleft().result())
        finally:
            pool.shutdown(cancel_futures=True)


_inherited: dict[str, Callable[[int], Example]] = {}


def _simulate(first: int, folder: Path) -> list[Path]:
    """Into files, as a pipe would pass them on in small pieces, each of which waits for the GIL."""
    paths = [folder / str(step) for step in range(first, first + CHUNK)]
    for step, path in enumerate(paths, first):
        path.write_bytes(pickle.dumps(_inherited["batch"](step), pickle.HIGHEST_PROTOCOL))
    return paths


def _loaded(paths: list[Path]) -> Iterator[Example]:
    for path in paths:
        yield pickle.loads(path.read_bytes())
        path.unlink()
