"""A training run, from settings to a finished model folder."""

import errno
import logging
import os
import zlib
from dataclasses import fields
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tfunroll.deploy.export import export
from tfunroll.errors import InputError
from tfunroll.io.planes import Collection
from tfunroll.models.folder import save_model
from tfunroll.runtime import check_not_forked
from tfunroll.training.course import Course
from tfunroll.training.images.settings import ImageSettings
from tfunroll.training.loop import Diverged, Loop
from tfunroll.training.mri.settings import MriSettings
from tfunroll.training.record import card_of, identity_of
from tfunroll.training.run_folder import began_in_format_1, check_unfinished, claim, default_folder
from tfunroll.training.settings import Settings
from tfunroll.training.speech.settings import SpeechSettings
from tfunroll.training.workers import default_strategy, from_chief, is_chief

SETTINGS: dict[str, type[Settings]] = {
    "denoise": ImageSettings,
    "deblur": ImageSettings,
    "upscale": ImageSettings,
    "reconstruct": ImageSettings,
    "mri": MriSettings,
    "speech": SpeechSettings,
}
"""By task."""
LAST_GOOD = "last_good"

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
    Called again after an interruption, it resumes. The model has its `card` and its `folder`,
    except on workers other than the chief.
    """
    check_not_forked()
    settings = _settings(data, options)
    strategy = strategy or default_strategy()
    folder = Path(settings.out or default_folder(settings.task))
    if settings.task == "denoise" and settings.init and began_in_format_1(folder):
        # The model that it started from had no parts for real noise, whatever that name is now.
        settings = _settings(data, options | {"noise": "white"})
    try:
        if is_chief(strategy):
            check_unfinished(folder)
            return _lead(settings, settings.course(strategy), folder, strategy, verbose)
        course = settings.course(strategy)
        _check_agreement(identity_of(settings, course), strategy)
        Loop(course, None, strategy).run(settings.budget(), verbose=False)
        return course.network
    except (OSError, tf.errors.OpError) as error:
        if cause := _outside_cause(error):
            raise InputError(
                f"{cause}; the same command resumes from the last checkpoint"
            ) from error
        raise


def _lead(
    settings: Settings,
    course: Course,
    folder: Path,
    strategy: tf.distribute.Strategy,
    verbose: bool,
) -> keras.Model:
    identity = identity_of(settings, course)
    with claim(folder, identity):
        _check_agreement(identity, strategy)
        loop = Loop(course, folder, strategy)
        if loop.step:
            log.warning("resuming %s from step %d", folder, loop.step)
        try:
            loop.run(settings.budget(), verbose)
        except Diverged as error:
            save_model(course.network, card_of(settings, course, loop, {}), folder / LAST_GOOD)
            raise InputError(f"{error}. The best model is in {folder / LAST_GOOD}") from error

        scores = {"validation": course.report(folder)}
        if course.exportable:
            export(course.network, settings.task, folder)
        save_model(course.network, card_of(settings, course, loop, scores), folder)
    return course.network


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


def _settings(data: Collection | None, options: dict[str, Any]) -> Settings:
    task = options.get("task", "denoise" if options.get("operator") is None else "reconstruct")
    if task not in SETTINGS:
        raise InputError(f"task must be {' or '.join(SETTINGS)}, not {task!r}")
    if foreign := options.keys() - {field.name for field in fields(SETTINGS[task])}:
        raise InputError(f"{min(foreign)} does not apply to the task {task}")
    return SETTINGS[task](data, **options | {"task": task})
