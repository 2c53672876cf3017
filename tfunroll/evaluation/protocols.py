"""How to say what a score was measured on. It needs no Keras."""

from typing import Any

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
