"""Training through Keras's own `fit`: for studies, and for backends other than TensorFlow."""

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
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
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

    def __init__(self, experiment: Experiment, steps_per_execution: int = 1) -> None:
        super().__init__(autocast=False)
        self.network = experiment.network
        self._losses_of = experiment.loss
        self.built = True
        if keras.backend.backend() == "jax":
            import jax

            # A GPU would otherwise round the data step's products to ten bits.
            precision = os.environ.get("JAX_DEFAULT_MATMUL_PRECISION", "highest")
            jax.config.update("jax_default_matmul_precision", precision)
        self.compile(experiment.optimizer(), steps_per_execution=steps_per_execution)

    @property
    def state(self) -> list[keras.Variable]:
        return self.network.weights + self.optimizer.variables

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
    objective, pace = Objective(experiment), Pace(experiment, budget, snapshot)
    workers = int(os.environ.get("TFUNROLL_WORKERS", (os.cpu_count() or 1) - 1)) * parallel
    with closing(_batches(experiment, workers)) as batches:
        objective.fit(((x,) for x in batches), callbacks=[pace], shuffle=False, verbose=0)
    return pace.progress


def assign(variables: list[keras.Variable], values: list[Tensor]) -> None:
    for variable, value in zip(variables, copies(values), strict=True):
        variable.assign(value)


def copies(values: list[Tensor]) -> list[Tensor]:
    """They stay on the device, and outlive the buffers that a JAX step gives up."""
    return [ops.copy(ops.convert_to_tensor(value)) for value in values]


def prefetched(
    batch: Callable[[int], Example], steps: Iterable[int], ahead: int
) -> Iterator[Example]:
    """The batches of `steps`, which a thread simulates while the ones before them train."""
    with ThreadPoolExecutor(1) as pool:
        futures = (pool.submit(batch, step) for step in steps)
        pending = collections.deque(itertools.islice(futures, ahead))
        while pending:
            pending.extend(itertools.islice(futures, 1))
            yield pending.popleft().result()


class Pace(keras.callbacks.Callback):
    """Follows the recipe's schedule, and returns to the last snapshot if the loss is not finite.

    Without `snapshot`, that ends the run.
    """

    def __init__(
        self,
        experiment: Experiment,
        budget: Budget,
        snapshot: Callable[[Progress], None] | None,
        first_step: int = 0,
    ) -> None:
        super().__init__()
        self.recipe, self.budget, self.snapshot = experiment.recipe, budget, snapshot
        self.origin, self.progress = time.monotonic(), Progress(first_step, 0.0)
        self.first_step, self.saved, self.retreats = first_step, 0.0, 0
        self.losses: list[float] = []

    def on_train_begin(self, logs: Any = None) -> None:
        self.model.optimizer.learning_rate = self.recipe.rate(
            self.progress.steps, self.budget.progress(*self.progress)
        )
        self.good = copies(self.model.state) if self.snapshot else []

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        step, seconds = self.progress = Progress(
            self.first_step + batch + 1, time.monotonic() - self.origin
        )
        share = self.budget.progress(step, seconds)
        if share < 1 and step >= 2 * RATE_STEPS and step % RATE_STEPS:
            return
        model = self.model
        self.losses.append(float(logs["loss"]))
        model.reset_metrics()
        if not math.isfinite(self.losses[-1]):
            self._retreat(step)
        elif self.snapshot and seconds - self.saved > SNAPSHOT_SECONDS:
            self.saved, self.good = seconds, copies(self.model.state)
            self.snapshot(self.progress)
            log.warning("step %d, %.0f%%: loss %.4f", step, 100 * share, fmean(self.losses))
            self.losses.clear()
        model.optimizer.learning_rate = self.recipe.rate(step, min(share, 1))
        model.stop_training = share >= 1

    def _retreat(self, step: int) -> None:
        if not self.snapshot:
            raise Diverged(step)
        assign(self.model.state, self.good)
        self.retreats += 1
        self.losses.clear()
        if self.retreats > RETREATS:
            raise Diverged(step)
        log.warning("the loss is not finite at step %d; going on from the last snapshot", step)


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
