"""Each task's trials, by name."""

from collections.abc import Callable, Iterator

from tfunroll.evaluation.denoising import denoising_trials
from tfunroll.evaluation.inverse import deblurring_trials, upscaling_trials
from tfunroll.evaluation.mri import mri_trials
from tfunroll.evaluation.trials import Trial

TRIALS: dict[str, Callable[..., Iterator[Trial]]] = {
    "denoise": denoising_trials,
    "deblur": deblurring_trials,
    "upscale": upscaling_trials,
    "mri": mri_trials,
}
"""Each takes a network, clean planes or slices, its settings in PROTOCOLS, and a seed."""
