"""Restore images with unrolled networks, and know the error without ground truth."""

import importlib
from typing import TYPE_CHECKING, Any

from tfunroll.errors import InputError

if TYPE_CHECKING:
    from tfunroll import operators, risk
    from tfunroll.deploy.client import connect
    from tfunroll.models.folder import load_model
    from tfunroll.restore.deblurring import deblur
    from tfunroll.restore.denoising import denoise
    from tfunroll.restore.inpainting import inpaint
    from tfunroll.restore.mri.reconstruction import reconstruct_mri
    from tfunroll.restore.reconstruction import reconstruct
    from tfunroll.restore.result import Result
    from tfunroll.restore.upscaling import upscale
    from tfunroll.simulate.optics import Optics
    from tfunroll.training.run import fit

__all__ = [
    "InputError",
    "Optics",
    "Result",
    "connect",
    "deblur",
    "denoise",
    "fit",
    "inpaint",
    "load_model",
    "operators",
    "reconstruct",
    "reconstruct_mri",
    "risk",
    "upscale",
]

# Importing TensorFlow takes seconds, so each name waits for its first use.
_HOMES = {
    "Optics": "simulate.optics",
    "Result": "restore.result",
    "connect": "deploy.client",
    "deblur": "restore.deblurring",
    "denoise": "restore.denoising",
    "fit": "training.run",
    "inpaint": "restore.inpainting",
    "load_model": "models.folder",
    "operators": "operators",
    "reconstruct": "restore.reconstruction",
    "reconstruct_mri": "restore.mri.reconstruction",
    "risk": "risk",
    "upscale": "restore.upscaling",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tfunroll' has no attribute {name!r}")
    runtime = importlib.import_module("tfunroll.runtime")
    runtime.check_not_forked()
    runtime.start()
    home = importlib.import_module(f"tfunroll.{_HOMES[name]}")
    return home if name == _HOMES[name] else getattr(home, name)


def __dir__() -> list[str]:
    return __all__
