"""The libraries of the `mri` and `microscopy` extras, imported when they are needed."""

import importlib
from typing import Any

from tfunroll.errors import InputError

_MICROSCOPY = ("liffile", "mrcfile", "nd2", "psfmodels", "pylibCZIrw", "zarr")


def library(name: str, purpose: str = "this format") -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        package = name.partition(".")[0]
        extra = "microscopy" if package in _MICROSCOPY else "mri"
        raise InputError(f"{purpose} needs {package}: pip install '.[{extra}]'") from None
