"""The closing scores and picture of a run, on images that it did not train on."""

import math
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

import numpy as np
import tensorflow as tf

from tfunroll.evaluation.figures import save_side_by_side, save_trial
from tfunroll.evaluation.trials import Scores, Trial, average
from tfunroll.io.sources import short_name
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.planes import centre_crop
from tfunroll.task import task_named
from tfunroll.training.experiment import PICTURE_FILE
from tfunroll.training.images.monitor import Monitor
from tfunroll.training.images.noisy import OwnPictures, Paired
from tfunroll.training.images.patches import Patches
from tfunroll.types import Array


def report(
    network: UnrolledNetwork, task: str, patches: Patches, monitor: Monitor, folder: Path
) -> Scores:
    recipe, planes = patches.recipe, patches.corpus.validation
    if isinstance(patches.objective, OwnPictures):
        return _on_noisy(network, patches.objective, planes, folder)
    record = task_named(task)
    if not record.trials:
        # A user's operator may fit patches only.
        trials = map(Trial.scored, *monitor.pictures())
        return _on_clean(trials, {"sigma": float(monitor.example["sigma"][0])}, folder)
    protocol = {
        name: default if getattr(recipe, name, None) is None else getattr(recipe, name)
        for name, default in record.protocol.items()
        if default is not None
    }
    trials_of_task = record.trials(network, planes, **protocol)
    if "kernel" in protocol:
        protocol["kernel"] = short_name(protocol["kernel"])
    return _on_clean(trials_of_task, protocol, folder)


def _on_clean(trials: Iterable[Trial], protocol: Scores, folder: Path) -> Scores:
    scores: list[Scores] = []
    for trial in trials:
        if not scores:
            save_trial(folder / PICTURE_FILE, trial)
        scores.append(trial.scores)
    return average(scores, protocol)


def _on_noisy(
    network: UnrolledNetwork, objective: OwnPictures, planes: list[Array], folder: Path
) -> Scores:
    """Of planes as the objective prepares them, so errors are in units of σ²."""
    before, after = [], []
    for number, plane in enumerate(planes):
        side = min(plane.shape[:2])
        example = objective.example(centre_crop(plane, side)[None], np.random.default_rng(number))
        example = tf.nest.map_structure(tf.constant, example)
        noisy, needed = example["measurement"], example["needed"]
        if not number:
            denoised = objective.unroll(network, example, noisy, False)[-1]
            pictures = {"Noisy": np.asarray(noisy[0]), "Denoised": np.asarray(denoised[0])}
            save_side_by_side(folder / PICTURE_FILE, pictures, *np.percentile(noisy, [0.5, 99.5]))
        # SURE ranks weights even with estimated or clipped noise, but gives no absolute figure.
        if isinstance(objective, Paired) or (objective.sigma and np.mean(needed) > 0.99):
            before.append(np.mean((noisy - needed) ** 2) if isinstance(objective, Paired) else 1)
            after.append(float(objective.loss(network, example, False)[0]))
    valid = after and fmean(after) > 0
    gain = round(10 * math.log10(fmean(before) / fmean(after)), 4) if valid else None
    return {"images": len(planes), "gain" if isinstance(objective, Paired) else "sure_gain": gain}
