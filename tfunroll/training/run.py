"""A training run, from settings to a finished model folder."""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras

from tfunroll.errors import InputError
from tfunroll.io.sources import Collection
from tfunroll.models.folder import save_model
from tfunroll.runtime import check_not_forked
from tfunroll.task import task_named
from tfunroll.training.keras_loop import fit_with_keras
from tfunroll.training.recipe import Progress
from tfunroll.training.record import card_of
from tfunroll.training.run_folder import (
    LAST_GOOD,
    began_in_format_1,
    check_unfinished,
    claim,
    default_folder,
)
from tfunroll.training.settings import Settings

if TYPE_CHECKING:
    import tensorflow as tf


def fit(
    data: Collection | None = None,
    *,
    verbose: bool = True,
    strategy: "tf.distribute.Strategy | None" = None,
    **options: Any,
) -> keras.Model:
    """Train on a folder, a file or a list of files and arrays, and write a model folder.

    `options` are those of the task's training command. `task` names that command, and is "denoise"
    by default; or else `operator` is a Φ of one's own that takes batches of patches.
    Called again after an interruption, it resumes. The model has its `card` and its `folder`,
    except on workers other than the chief.
    """
    check_not_forked()
    settings = _settings(data, options)
    folder = Path(settings.out or default_folder(settings.task))
    if settings.task == "denoise" and settings.init and began_in_format_1(folder):
        # The model that it started from had no parts for real noise, whatever that name is now.
        settings = _settings(data, options | {"noise": "white"})
    if keras.backend.backend() != "tensorflow":
        return _run_with_keras(settings, folder)
    from tfunroll.training.tensorflow_run import run

    return run(settings, folder, strategy, verbose)


def _run_with_keras(settings: Settings, folder: Path) -> keras.Model:
    """It neither validates nor resumes, and leaves snapshots to go on from with `init`."""
    check_unfinished(folder)
    experiment = settings.experiment()

    def save(progress: Progress, target: Path = folder / LAST_GOOD) -> None:
        save_model(experiment.network, card_of(settings, experiment, progress, {}), target)

    with claim(folder, {}):
        # A user's operator computes with the backend, which a forked worker cannot use.
        parallel = experiment.exportable
        save(fit_with_keras(experiment, settings.budget(), save, parallel), folder)
    return experiment.network


def _settings(data: Collection | None, options: dict[str, Any]) -> Settings:
    task = options.get("task", "denoise" if options.get("operator") is None else "reconstruct")
    kind: Any = task_named(task).settings
    if foreign := options.keys() - {field.name for field in fields(kind)}:
        raise InputError(f"{min(foreign)} does not apply to the task {task}")
    return kind(data, **options | {"task": task})
