"""The training loop under TensorFlow, which resumes exactly and spans machines."""

import itertools
import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import fmean

import tensorflow as tf
from tqdm import tqdm

from tfunroll.training.experiment import Experiment
from tfunroll.training.keras_loop import prefetched
from tfunroll.training.recipe import Budget, Diverged, Progress
from tfunroll.training.run_folder import CHECKPOINTS, record_seen
from tfunroll.training.state import State
from tfunroll.training.workers import shard
from tfunroll.types import Example

CHECKPOINT_SECONDS = 15
LOG_STEPS = 20
PREFETCHED = 4
VALIDATION_STEPS = 2000
"""Validation comes after each fifth of a run, and at least this often."""

log = logging.getLogger(__name__)


class Loop:
    """Trains an experiment's network, from the latest checkpoint in `folder` if there is one.

    Every worker runs the same loop, and only the chief has a `folder`.
    """

    def __init__(
        self, experiment: Experiment, folder: Path | None, strategy: tf.distribute.Strategy
    ) -> None:
        self.experiment = experiment
        self.recipe = experiment.recipe
        self.strategy = strategy
        self.writer = tf.summary.create_noop_writer()
        if folder:
            self.writer = tf.summary.create_file_writer(str(folder / "logs"))
        with strategy.scope():
            self.optimizer = experiment.optimizer()
            self.optimizer.build(experiment.network.trainable_variables)
        self.checkpoints = folder and folder / CHECKPOINTS
        self.state = State(experiment.network, self.optimizer, self.checkpoints, strategy)
        self._record_seen()

    @property
    def step(self) -> int:
        return int(self.optimizer.iterations.numpy())

    @property
    def progress(self) -> Progress:
        return Progress(self.step, float(self.state.seconds))

    def run(self, budget: Budget, verbose: bool = True) -> None:
        """Train until the budget is spent. Tracing, validation and checkpoints count against it."""
        step, saved = self.step, float(self.state.seconds)
        origin, progress = time.monotonic() - saved, budget.progress(step, saved)
        batches = iter(shard(self.strategy, dataset(self.experiment.batch, step)))
        advance = tf.function(self._advance, autograph=False)
        bar = tqdm(
            total=1.0,
            initial=min(progress, 1),
            desc="training",
            bar_format="{l_bar}{bar}| {remaining} left{postfix}",
            smoothing=0,
            mininterval=0.5,
            disable=not verbose,
        )
        losses = []
        with bar, closing(self.writer), _deferred_interrupts() as interrupt:
            if step == 0:
                self._validate(bar)
            while progress < 1:
                rate = self.recipe.rate(step, progress)
                local = tf.constant(
                    [rate, time.monotonic() - origin, interrupt.is_set()], "float32"
                )
                loss, seconds, stopping = advance(next(batches), local).numpy().tolist()
                losses.append(loss)
                step += 1
                before, progress = progress, min(budget.progress(step, seconds), 1)
                bar.update(progress - bar.n)

                validate = int(5 * progress) > int(5 * before) or step % VALIDATION_STEPS == 0
                save = seconds - saved > CHECKPOINT_SECONDS or progress == 1 or stopping
                if not math.isfinite(loss) or ((validate or save) and not self.state.is_finite):
                    self.state.return_to_best()
                    raise Diverged(step)
                if validate or save or step % LOG_STEPS == 0:
                    self._record({"loss/training": fmean(losses), "learning_rate": rate})
                    losses.clear()
                if validate:
                    self._validate(bar)
                if save:
                    self._record_seen()
                    self.state.save(saved := seconds)
                if stopping:
                    log.warning("stopped at step %d; the same command resumes", step)
                    raise KeyboardInterrupt
        if self.recipe.keep_best:
            self.state.return_to_best()

    def _advance(self, example: Example, local: tf.Tensor) -> tf.Tensor:
        """One update. Clocks and interrupts are averaged with the loss, so that workers agree."""
        self.optimizer.learning_rate = local[0]
        outcomes = self.strategy.run(
            lambda part: tf.concat([[self._update(part)], local[1:]], 0), (example,)
        )
        return self.strategy.reduce("mean", outcomes, axis=None)

    def _update(self, example: Example) -> tf.Tensor:
        with tf.GradientTape() as tape:
            losses = self.experiment.loss(example, training=True)
            # Gradients are summed over replicas, so each takes its share of the global mean.
            share = tf.reduce_sum(losses) / self.recipe.batch_size
        weights = self.experiment.network.trainable_variables
        pairs = zip(tape.gradient(share, weights), weights, strict=True)
        # Grey batches do not reach the chroma weights.
        self.optimizer.apply_gradients([pair for pair in pairs if pair[0] is not None])
        return tf.reduce_mean(losses)

    def _record_seen(self) -> None:
        if self.checkpoints and (seen := self.experiment.provenance().get("noisy_pictures")):
            self.experiment.seen_earlier = record_seen(self.checkpoints, seen)

    def _record(self, scalars: dict[str, float]) -> None:
        with self.writer.as_default(self.step):
            for name, value in scalars.items():
                tf.summary.scalar(name, value)

    def _validate(self, bar: tqdm) -> None:
        with self.writer.as_default(self.step):
            scores = self.experiment.validate()
        self._record(scores)
        self.state.keep_if_best(scores["loss/validation"])
        if decibels := scores.get("psnr", scores.get("snr")):
            bar.set_postfix_str(f"validation {decibels:.2f} dB")
        else:
            bar.set_postfix_str(f"validation loss {scores['loss/validation']:.4f}")


@contextmanager
def _deferred_interrupts() -> Iterator[threading.Event]:
    """Ctrl-C, or a scheduler's SIGTERM, sets the event. A second one has its usual effect."""
    interrupt = threading.Event()
    in_main = threading.current_thread() is threading.main_thread()
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def defer(number: int, _: object) -> None:
        interrupt.set()
        signal.signal(number, usual[signal.Signals(number)])

    for number in usual if in_main else ():
        signal.signal(number, defer)
    try:
        yield interrupt
    finally:
        for number in usual if in_main else ():
            signal.signal(number, usual[number])


def dataset(batch: Callable[[int], Example], first_step: int = 0) -> tf.data.Dataset:
    """The batches from `first_step` on, simulated while the ones before them train."""
    specs = {
        name: tf.TensorSpec([len(values), *[None] * (values.ndim - 1)], values.dtype)
        for name, values in batch(first_step).items()
    }

    # With deterministic operations, as on a GPU, tf.data would not prefetch from Python.
    return tf.data.Dataset.from_generator(
        lambda: prefetched(batch, itertools.count(first_step), PREFETCHED), output_signature=specs
    )
