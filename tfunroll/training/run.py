"""A training run, from settings to a finished model folder."""

import logging
from dataclasses import fields
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tfunroll.deploy.export import export
from tfunroll.errors import InputError
from tfunroll.io.planes import Collection
from tfunroll.models.folder import save_model
from tfunroll.training.images.settings import ImageSettings
from tfunroll.training.loop import Loop, default_strategy
from tfunroll.training.mri.settings import MriSettings
from tfunroll.training.record import card_of, identity_of
from tfunroll.training.run_folder import check_unfinished, claim, default_folder
from tfunroll.training.settings import Settings
from tfunroll.training.speech.settings import SpeechSettings

SETTINGS: dict[str, type[Settings]] = {
    "denoise": ImageSettings,
    "deblur": ImageSettings,
    "upscale": ImageSettings,
    "reconstruct": ImageSettings,
    "mri": MriSettings,
    "speech": SpeechSettings,
}
"""By task."""

log = logging.getLogger(__name__)


def fit(
    data: Collection | None = None,
    *,
    verbose: bool = True,
    strategy: tf.distribute.Strategy | None = None,
    **options: Any,
) -> keras.Model:
    """Train on a folder, a file or a list of files and arrays, and write a model folder.

    `options` are those of the task's training command. `task` names that command, and is "denoise"
    by default; or else `operator` is a Φ of one's own that takes batches of patches.
    Called again after an interruption, it resumes. The model has its `card` and its `folder`.
    """
    settings = _settings(data, options)
    folder = Path(settings.out or default_folder(settings.task))
    check_unfinished(folder)
    strategy = strategy or default_strategy()
    course = settings.course(strategy)

    with claim(folder, identity_of(settings, course)) as checkpoints:
        loop = Loop(course, checkpoints, folder / "logs", strategy)
        if loop.step:
            log.warning("resuming %s from step %d", folder, loop.step)
        loop.run(settings.budget(), verbose)

        scores = course.report(folder)
        if course.exportable:
            export(course.network, settings.task, folder)
        save_model(course.network, card_of(settings, course, loop, scores), folder)
    return course.network


def _settings(data: Collection | None, options: dict[str, Any]) -> Settings:
    task = options.get("task", "denoise" if options.get("operator") is None else "reconstruct")
    if task not in SETTINGS:
        raise InputError(f"task must be {' or '.join(SETTINGS)}, not {task!r}")
    if foreign := options.keys() - {field.name for field in fields(SETTINGS[task])}:
        raise InputError(f"{min(foreign)} does not apply to the task {task}")
    return SETTINGS[task](data, **options | {"task": task})
