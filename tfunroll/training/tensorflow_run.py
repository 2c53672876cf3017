"""A run under TensorFlow: checkpoints, TensorBoard, replicas, a closing report and an export."""

import errno
import logging
import os
import zlib
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tfunroll.deploy.export import export
from tfunroll.errors import InputError
from tfunroll.models.folder import save_model
from tfunroll.training.experiment import Experiment
from tfunroll.training.loop import Loop
from tfunroll.training.recipe import Diverged
from tfunroll.training.record import card_of, identity_of, processors
from tfunroll.training.run_folder import LAST_GOOD, check_unfinished, claim
from tfunroll.training.settings import Settings
from tfunroll.training.workers import default_strategy, experiment_of, from_chief, is_chief

log = logging.getLogger(__name__)


def run(
    settings: Settings, folder: Path, strategy: tf.distribute.Strategy | None, verbose: bool
) -> keras.Model:
    strategy = strategy or default_strategy()
    try:
        if is_chief(strategy):
            check_unfinished(folder)
            return _lead(settings, experiment_of(settings, strategy), folder, strategy, verbose)
        experiment = experiment_of(settings, strategy)
        _check_agreement(identity_of(settings, experiment), strategy)
        Loop(experiment, None, strategy).run(settings.budget(), verbose=False)
        return experiment.network
    except (OSError, tf.errors.OpError) as error:
        if cause := _outside_cause(error):
            raise InputError(
                f"{cause}; the same command resumes from the last checkpoint"
            ) from error
        raise


def _lead(
    settings: Settings,
    experiment: Experiment,
    folder: Path,
    strategy: tf.distribute.Strategy,
    verbose: bool,
) -> keras.Model:
    identity, replicas = identity_of(settings, experiment), strategy.num_replicas_in_sync
    with claim(folder, identity):
        _check_agreement(identity, strategy)
        loop = Loop(experiment, folder, strategy)
        if verbose:
            log.warning("training on %s", processors(replicas))
        if loop.step:
            log.warning("resuming %s from step %d", folder, loop.step)
        try:
            loop.run(settings.budget(), verbose)
        except Diverged as error:
            save_model(
                experiment.network,
                card_of(settings, experiment, loop.progress, {}, replicas),
                folder / LAST_GOOD,
            )
            raise InputError(f"{error}. The best model is in {folder / LAST_GOOD}") from error

        scores = {"validation": experiment.report(folder)}
        if experiment.exportable:
            export(experiment.network, settings.task, folder)
        save_model(
            experiment.network,
            card_of(settings, experiment, loop.progress, scores, replicas),
            folder,
        )
    return experiment.network


def _check_agreement(identity: dict[str, Any], strategy: tf.distribute.Strategy) -> None:
    own = [zlib.crc32(str(value).encode()) for value in identity.values()]
    (chiefs,) = from_chief(strategy, [tf.constant(own, tf.int64)])
    if different := [
        name for name, a, b in zip(identity, own, chiefs.numpy(), strict=True) if a != b
    ]:
        raise InputError(f"this worker differs from the chief in {', '.join(different)}")


def _outside_cause(error: Exception) -> str | None:
    """What went wrong, if the machines are at fault and not the program."""
    if os.strerror(errno.ENOSPC) in str(error) or os.strerror(errno.EDQUOT) in str(error):
        return "the disk is full"
    lost = isinstance(error, tf.errors.UnavailableError) or "ollective" in str(error)
    return "another worker has stopped" if lost else None
