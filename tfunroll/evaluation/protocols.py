"""How each task is scored, and how to say so. Describing a score needs no Keras."""

from typing import Any

PROTOCOLS: dict[str, dict[str, Any]] = {
    "denoise": {"sigma": 25.0},
    "deblur": {"kernel": "gaussian:1.6", "sigma": 2.0, "boundary": "circular"},
    "upscale": {"factor": 2, "sigma": 0.0, "downsampling": "bicubic"},
    "mri": {"mask": "radial:20", "sigma": 0.0},
    "speech": {"sigma": 1e-4},
}
"""The default settings of each task's trials."""
OPTIONAL = {"denoise": {"iterations"}}
"""The settings that have no default."""

_PHRASES = {
    "kernel": "{}",
    "mask": "{}",
    "boundary": "{} boundary",
    "factor": "x{}",
    "downsampling": "{}",
    "sigma": "σ = {:.3g}",
    "iterations": "stopped after iteration {}",
}


def describe(scores: dict[str, Any]) -> str:
    return ", ".join(
        phrase.format(scores[name]) for name, phrase in _PHRASES.items() if name in scores
    )
