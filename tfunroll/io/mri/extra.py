"""The libraries of the `mri` extra, imported when they are needed."""

import importlib
from typing import Any

from tfunroll.errors import InputError


def library(name: str, purpose: str = "this format") -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise InputError(
            f"{purpose} needs {name.partition('.')[0]}: pip install '.[mri]'"
        ) from None
