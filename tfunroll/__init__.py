"""Restore images with unrolled networks, and know the error without ground truth."""

import importlib
from typing import TYPE_CHECKING, Any

from tfunroll.errors import InputError

if TYPE_CHECKING:
    from tfunroll import risk
    from tfunroll.models.folder import load_model
    from tfunroll.restore.denoising import denoise
    from tfunroll.restore.result import Result
    from tfunroll.training.denoising import fit

__all__ = ["InputError", "Result", "denoise", "fit", "load_model", "risk"]

# Importing TensorFlow takes seconds, so each name waits for its first use.
_HOMES = {
    "Result": "restore.result",
    "denoise": "restore.denoising",
    "fit": "training.denoising",
    "load_model": "models.folder",
    "risk": "risk",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tfunroll' has no attribute {name!r}")
    importlib.import_module("tfunroll.runtime").start()
    home = importlib.import_module(f"tfunroll.{_HOMES[name]}")
    return home if name == _HOMES[name] else getattr(home, name)


def __dir__() -> list[str]:
    return __all__
