"""What makes a task, and the tasks that there are. Each has its record in `tfunroll.tasks`."""

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tfunroll import runtime
from tfunroll.errors import InputError

NAMES = (
    "denoise",
    "deblur",
    "upscale",
    "inpaint",
    "reconstruct",
    "mri",
    "speech",
    "denoise3d",
    "deblur3d",
)


@dataclass(frozen=True)
class Task:
    settings: Callable[..., Any]
    """The class of its training options."""
    architectures: Mapping[str, Any] = field(default_factory=dict)
    recipes: Mapping[str, Any] = field(default_factory=dict)
    """Both by preset."""
    options: tuple[str, ...] = ()
    """Of the options that only some image tasks have, those that this one has."""
    objective: Callable[..., Any] | None = None
    """From the settings, the recipe and whether there is colour, to what examples are made by."""
    protocol: Mapping[str, Any] = field(default_factory=dict)
    """The default settings of its trials."""
    trials: Callable[..., Any] | None = None
    """From a network, clean planes or slices, a protocol and a seed, to scored results."""
    signatures: Callable[..., Any] | None = None
    """From a network to those of its SavedModel."""


def task_named(name: str) -> Task:
    if name not in NAMES:
        raise InputError(f"task must be {' or '.join(NAMES)}, not {name!r}")
    runtime.start()
    return importlib.import_module(f"tfunroll.tasks.{name}").TASK


def deferred(name: str) -> Callable[..., Any]:
    """The function "module:name", which needs TensorFlow and so is imported only when called."""
    return lambda *arguments, **options: pkgutil.resolve_name(name)(*arguments, **options)
