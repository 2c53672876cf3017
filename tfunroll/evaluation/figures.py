"""Pictures of results."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from tfunroll.evaluation.trials import PEAK, Trial
from tfunroll.io import atomic_path
from tfunroll.types import Array


def save_side_by_side(path: Path, panels: dict[str, Array], black: float, white: float) -> None:
    """Titled (height, width, 1 or 3) planes in a row, on one brightness scale."""
    height, width, _ = next(iter(panels.values())).shape
    figure = Figure((4.5 * len(panels), 4.5 * min(height / width, 2) + 0.4), layout="constrained")
    for axes, (title, plane) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        axes.imshow(np.clip((plane - black) / (white - black), 0, 1), "gray", vmin=0, vmax=1)
        axes.set_title(title)
        axes.set_axis_off()
    with atomic_path(path) as draft:
        figure.savefig(draft, dpi=100)


def save_trial(path: Path, trial: Trial) -> None:
    panels = {
        f"Input, {trial.scores['input_psnr']:.1f} dB": trial.degraded,
        f"Restored, {trial.scores['psnr']:.1f} dB": trial.restored,
        "Clean": trial.clean,
    }
    save_side_by_side(path, panels, 0, PEAK)


def save_error_map(path: Path, error_map: Array) -> None:
    """A (planes, height, width, channels) map as one picture: the RMS over planes and channels."""
    rms = np.sqrt(np.mean(np.square(error_map), axis=(0, 3)))
    figure = Figure((8, np.clip(6.8 * rms.shape[0] / rms.shape[1], 2, 14)), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(rms, "magma", vmin=0), label="estimated RMS error, in pixel values")
    axes.set_axis_off()
    with atomic_path(path) as draft:
        figure.savefig(draft, dpi=120)
