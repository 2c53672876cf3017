"""What a user can choose about any training run."""

import math
import os
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, TypeVar

from tfunroll.errors import InputError
from tfunroll.io.sources import Collection, short_name
from tfunroll.models.card import Card
from tfunroll.task import task_named
from tfunroll.training.experiment import Experiment
from tfunroll.training.recipe import Budget, Recipe

DEFAULT_MINUTES = 5.0

Preset = TypeVar("Preset")
Scope = Callable[[], AbstractContextManager[Any]]
"""That of a distribution strategy."""


@dataclass(frozen=True)
class Settings(ABC):
    """The options that all training commands have. None leaves a choice to the preset."""

    CHOICES: ClassVar[dict[str, tuple[object, ...]]] = {"preset": ("fast", "full", "paper")}
    FILES: ClassVar[tuple[str, ...]] = ("data", "val", "init")
    """The options that may name a path."""
    SIGNED: ClassVar[tuple[str, ...]] = ("seed",)
    """The numbers that need not be positive."""
    ITEMS: ClassVar[str] = "images"

    data: Collection | None = None
    task: str = "denoise"
    val: Collection | None = None
    out: str | os.PathLike[str] | None = None
    terms: str | None = None
    minutes: float | None = None
    steps: int | None = None
    preset: str = "fast"
    sigma: float | None = None
    samples: int | None = None
    init: str | os.PathLike[str] | None = None
    seed: int = 0
    batch_size: int | None = None
    learning_rate: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in self.CHOICES and value not in (*self.CHOICES[name], None):
                choices = " or ".join(map(str, self.CHOICES[name]))
                raise InputError(f"{name} must be {choices}, not {value!r}")
            noiseless = name == "sigma" and value == 0 and self.task != "denoise"
            number = isinstance(value, int | float) and not isinstance(value, bool)
            if number and name not in self.SIGNED and not noiseless and not 0 < value < math.inf:
                raise InputError(f"{name} must be a positive number, not {value}")
        if not 0 <= self.seed < 2**31:
            raise InputError(f"seed must be from 0 to {2**31 - 1}, not {self.seed}")
        if self.minutes and self.steps:
            raise InputError("give minutes or steps, not both")

    @abstractmethod
    def experiment(self, replicas: int = 1, scope: Scope = nullcontext) -> Experiment:
        """Read the data and make the network."""

    def preset_recipe(self) -> Recipe:
        return task_named(self.task).recipes[self.preset]

    def recipe(self, replicas: int = 1, parent: Card | None = None) -> Recipe:
        """`parent` is the card of `init`."""
        recipe = self.preset_recipe()
        recipe = replace(recipe, batch_size=replicas * math.ceil(recipe.batch_size / replicas))
        if self.batch_size and self.batch_size % replicas:
            raise InputError(f"the batch size must be a multiple of the {replicas} devices")
        if parent and self.preset != "full":
            # The full rate would undo what the model has learned.
            caution = 8 if parent.task == self.task else 3
            recipe = replace(recipe, learning_rate=recipe.learning_rate / caution)
        return self.override(recipe)

    def budget(self) -> Budget:
        full = self.preset_recipe()
        if self.minutes or self.steps or not (full.epochs and full.samples):
            return Budget(self.steps, None if self.steps else self.minutes or DEFAULT_MINUTES)
        return Budget(steps=full.epochs * full.samples // self.recipe().batch_size)

    def command(self) -> str:
        """The command for these settings. Cards get shared, so it names folders without paths."""
        words = ["tfunroll", "train", self.task]
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name in ("task", "out", "terms", "operator") or value is None:
                continue
            if field.name not in self.FILES and value == field.default:
                continue
            words.append("--" + field.name.replace("_", "-"))
            if field.name in self.FILES:
                words.append(short_name(value, self.ITEMS))
            elif value is not True:
                words.append(str(value).removesuffix(".0"))
        return shlex.join(words)

    def override(self, preset: Preset) -> Preset:
        """A dataclass, with those of its fields that these settings give."""
        chosen: dict[str, Any] = {
            name: value
            for name, value in vars(self).items()
            if value is not None and hasattr(preset, name)
        }
        return replace(preset, **chosen)  # type: ignore[type-var]
