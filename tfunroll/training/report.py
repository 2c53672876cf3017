"""The closing scores and picture of a run, on images that it did not train on."""

import math
from pathlib import Path
from statistics import fmean

import numpy as np

from tfunroll.evaluation.denoising import PEAK, average, denoise_with_sure, trials
from tfunroll.evaluation.figures import save_side_by_side
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.types import Array

PICTURE_FILE = "before_after.png"
Scores = dict[str, float | None]


def report_on_clean(
    network: UnrolledNetwork, planes: list[Array], sigma: float, folder: Path
) -> Scores:
    scores: list[Scores] = []
    for trial in trials(network, planes, sigma):
        if not scores:
            panels = {
                f"Noisy, {trial.scores['input_psnr']:.1f} dB": trial.noisy,
                f"Denoised, {trial.scores['psnr']:.1f} dB": trial.denoised,
                "Clean": trial.clean,
            }
            save_side_by_side(folder / PICTURE_FILE, panels, 0, PEAK)
        scores.append(trial.scores)
    return average(scores, sigma)


def report_on_noisy(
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
