"""The training loop."""

import math
import time
from contextlib import closing
from pathlib import Path

import keras
import tensorflow as tf
from tqdm import tqdm

from tfunroll.errors import InputError
from tfunroll.training.course import Course, Example
from tfunroll.training.recipe import Budget, Recipe

CHECKPOINT_SECONDS = 15
LOG_STEPS = 20
VALIDATION_STEPS = 2000
"""Validation comes after each fifth of a run, and at least this often."""


def default_strategy() -> tf.distribute.Strategy:
    """Mirror the network over the GPUs if there are several."""
    gpus = tf.config.list_logical_devices("GPU")
    if gpus:
        tf.config.experimental.enable_op_determinism()
    return tf.distribute.MirroredStrategy() if len(gpus) > 1 else tf.distribute.get_strategy()


class Loop:
    """Trains a course's network, from the latest checkpoint if there is one."""

    def __init__(
        self, course: Course, checkpoints: Path, logs: Path, strategy: tf.distribute.Strategy
    ) -> None:
        self.course = course
        self.network = network = course.network
        self.recipe = course.recipe
        self.writer = tf.summary.create_file_writer(str(logs))
        self.strategy = strategy
        with strategy.scope():
            self.optimizer = _optimizer(self.recipe)
            self.optimizer.build(network.trainable_variables)
        self.seconds = tf.Variable(0.0, dtype=tf.float64)
        self.best_loss = tf.Variable(math.inf)
        self.best_weights = [tf.Variable(weight) for weight in network.get_weights()]
        checkpoint = tf.train.Checkpoint(
            weights=[variable.value for variable in network.weights],
            optimizer=[variable.value for variable in self.optimizer.variables],
            seconds=self.seconds,
            best_loss=self.best_loss,
            best_weights=self.best_weights,
        )
        self.checkpoints = tf.train.CheckpointManager(checkpoint, checkpoints, max_to_keep=2)
        self.checkpoints.restore_or_initialize()

    @property
    def step(self) -> int:
        return int(self.optimizer.iterations.numpy())

    def run(self, budget: Budget, verbose: bool = True) -> None:
        """Train until the budget is spent. Tracing, validation and checkpoints count against it."""
        step, saved = self.step, time.monotonic()
        origin = saved - float(self.seconds)
        progress = budget.progress(step, float(self.seconds))
        batches = iter(self.strategy.experimental_distribute_dataset(self.course.dataset(step)))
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
        with bar, closing(self.writer):
            if step == 0:
                self._validate(bar)
            while progress < 1:
                rate = self.recipe.rate(step, progress)
                losses.append(advance(next(batches), tf.constant(rate, tf.float32)))
                step, now = step + 1, time.monotonic()
                before, progress = progress, min(budget.progress(step, now - origin), 1)
                bar.update(progress - bar.n)

                validate = int(5 * progress) > int(5 * before) or step % VALIDATION_STEPS == 0
                save = now - saved > CHECKPOINT_SECONDS or progress == 1
                if validate or save or step % LOG_STEPS == 0:
                    self._log(losses, rate)
                    losses.clear()
                if validate:
                    self._validate(bar)
                if save:
                    self.seconds.assign(now - origin)
                    self.checkpoints.save()
                    saved = now
        if self.recipe.keep_best:
            self.network.set_weights([weight.numpy() for weight in self.best_weights])

    def _advance(self, example: Example, rate: tf.Tensor) -> tf.Tensor:
        self.optimizer.learning_rate = rate
        losses = self.strategy.run(self._update, (example,))
        return self.strategy.reduce("sum", losses, axis=None)

    def _update(self, example: Example) -> tf.Tensor:
        with tf.GradientTape() as tape:
            losses = self.course.loss(example, training=True)
            # Gradients are summed over replicas, so each takes its share of the global mean.
            loss = tf.reduce_sum(losses) / self.recipe.batch_size
        weights = self.network.trainable_variables
        pairs = zip(tape.gradient(loss, weights), weights, strict=True)
        # Grey batches do not reach the chroma weights.
        self.optimizer.apply_gradients([pair for pair in pairs if pair[0] is not None])
        return loss

    def _log(self, losses: list[tf.Tensor], rate: float) -> None:
        loss = float(tf.reduce_mean(losses))
        if not math.isfinite(loss):
            raise InputError(f"the loss is {loss} at step {self.step}; try a lower learning rate")
        self._record({"loss/training": loss, "learning_rate": rate})

    def _record(self, scalars: dict[str, float]) -> None:
        with self.writer.as_default(self.step):
            for name, value in scalars.items():
                tf.summary.scalar(name, value)

    def _validate(self, bar: tqdm) -> None:
        with self.writer.as_default(self.step):
            scores = self.course.validate()
        self._record(scores)
        if scores["loss/validation"] < self.best_loss:
            self.best_loss.assign(scores["loss/validation"])
            for best, weight in zip(self.best_weights, self.network.get_weights(), strict=True):
                best.assign(weight)
        if decibels := scores.get("psnr", scores.get("snr")):
            bar.set_postfix_str(f"validation {decibels:.2f} dB")
        else:
            bar.set_postfix_str(f"validation loss {scores['loss/validation']:.4f}")


def _optimizer(recipe: Recipe) -> keras.Optimizer:
    if recipe.optimizer == "adam":
        return keras.optimizers.Adam(recipe.learning_rate, beta_1=0.9)
    return keras.optimizers.Muon(
        recipe.learning_rate,
        momentum=0.9,
        weight_decay=0.05,
        adam_lr_ratio=2.5,
        adam_beta_2=0.99,
        adam_weight_decay=None,
        epsilon=1e-10,
    )
