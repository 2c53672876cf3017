"""The closing scores and picture of a run, on images that it did not train on."""

import math
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

import numpy as np

from tfunroll.evaluation.denoising import denoise_with_sure
from tfunroll.evaluation.figures import save_side_by_side, save_trial
from tfunroll.evaluation.protocols import PROTOCOLS
from tfunroll.evaluation.scoring import TRIALS
from tfunroll.evaluation.trials import Scores, Trial, average
from tfunroll.io.planes import short_name
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.training.course import PICTURE_FILE
from tfunroll.training.images.monitor import Monitor
from tfunroll.training.images.patches import Patches
from tfunroll.training.images.sure import Sure
from tfunroll.types import Array


def report(
    network: UnrolledNetwork, task: str, patches: Patches, monitor: Monitor, folder: Path
) -> Scores:
    recipe, planes = patches.recipe, patches.corpus.validation
    if isinstance(patches.objective, Sure):
        return _on_noisy(network, planes, recipe.sigma, folder)
    if task not in TRIALS:
        # A user's operator may fit patches only.
        trials = map(Trial.scored, *monitor.pictures())
        return _on_clean(trials, {"sigma": float(monitor.example["sigma"][0])}, folder)
    protocol = {
        name: default if getattr(recipe, name, None) is None else getattr(recipe, name)
        for name, default in PROTOCOLS[task].items()
    }
    trials_of_task = TRIALS[task](network, planes, **protocol)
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
    network: UnrolledNetwork, planes: list[Array], sigma: float | None, folder: Path
) -> Scores:
    """Of planes as the SURE objective prepares them, so errors are in units of σ²."""
    errors: list[float] = []
    for plane in planes:
        noisy = plane[..., :-1]
        denoised, sure_mse = denoise_with_sure(network, noisy, 1.0)
        if not errors:
            black, white = np.percentile(noisy, [0.5, 99.5])
            save_side_by_side(
                folder / PICTURE_FILE, {"Noisy": noisy, "Denoised": denoised}, black, white
            )
        errors.append(sure_mse)
    # SURE ranks weights even with an estimated σ or clipped noise, but gives no absolute figure.
    valid = [
        error for error, plane in zip(errors, planes, strict=True) if plane[..., -1].mean() > 0.99
    ]
    gain = (
        round(-10 * math.log10(fmean(valid)), 4) if sigma and valid and fmean(valid) > 0 else None
    )
    return {"images": len(planes), "sure_gain": gain}
