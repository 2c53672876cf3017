"""The libraries of the `mri` extra, imported when a file needs them."""

import importlib
from typing import Any

from tfunroll.errors import InputError


def library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise InputError(f"this format needs {name}: pip install '.[mri]'") from None
