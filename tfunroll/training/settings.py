"""Everything that a user can choose about a training run."""

import math
import os
import shlex
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from tfunroll.errors import InputError
from tfunroll.io.planes import Collection
from tfunroll.models.presets import ARCHITECTURES, Architecture
from tfunroll.training.recipe import RECIPES, Budget, Recipe

DEFAULT_MINUTES = 5.0
CHOICES = {"preset": tuple(RECIPES), "loss": ("mse", "sure"), "sharing": ("shared", "changing")}

Preset = TypeVar("Preset", Architecture, Recipe)


@dataclass(frozen=True)
class Settings:
    """The options of `python -m train.denoise`. None leaves a choice to the preset."""

    data: Collection | None = None
    val: Collection | None = None
    out: str | os.PathLike[str] | None = None
    terms: str | None = None
    minutes: float | None = None
    steps: int | None = None
    preset: str = "fast"
    loss: Literal["mse", "sure"] = "mse"
    sigma: float | None = None
    samples: int | None = None
    init: str | os.PathLike[str] | None = None
    seed: int = 0
    sharing: Literal["shared", "changing"] | None = None
    iterations: int | None = None
    width: int | None = None
    blocks: int | None = None
    grey: bool = False
    batch_size: int | None = None
    patch_size: int | None = None
    learning_rate: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in CHOICES and value not in (*CHOICES[name], None):
                raise InputError(f"{name} must be {' or '.join(CHOICES[name])}, not {value!r}")
            number = isinstance(value, int | float) and name not in ("seed", "grey")
            if number and not 0 < value < math.inf:
                raise InputError(f"{name} must be a positive number, not {value}")
        if not 0 <= self.seed < 2**31:
            raise InputError(f"seed must be from 0 to {2**31 - 1}, not {self.seed}")
        if self.minutes and self.steps:
            raise InputError("give minutes or steps, not both")
        if self.loss == "sure" and self.data is None:
            raise InputError("the SURE loss trains on your noisy pictures: name them with --data")

    def recipe(self, replicas: int = 1) -> Recipe:
        recipe = RECIPES[self.preset]
        recipe = replace(recipe, batch_size=replicas * math.ceil(recipe.batch_size / replicas))
        if self.batch_size and self.batch_size % replicas:
            raise InputError(f"the batch size must be a multiple of the {replicas} devices")
        if self.init is not None:
            # The full rate would undo what the model has learned.
            recipe = replace(recipe, learning_rate=recipe.learning_rate / 8)
        if self.loss == "sure":
            recipe = replace(recipe, sigma=None)
        return self._override(recipe)

    def architecture(self, colour: bool) -> Architecture:
        """The network to train from scratch, on data that has colour or not."""
        design = self._override(ARCHITECTURES[self.preset])
        if self.preset == "paper":
            # The paper's network sees pixels in [0, 1].
            sigma = self.sigma if self.loss == "mse" else None
            design = replace(design, noise_level=(sigma or 25) / 255)
        return replace(design, colour=design.colour and colour and not self.grey)

    def check_init(self, design: Architecture) -> None:
        if self._override(design) != design or design.prox != ARCHITECTURES[self.preset].prox:
            raise InputError(
                f"{self.init} is another network than these settings ask for: {design}"
            )

    def budget(self) -> Budget:
        full = RECIPES[self.preset]
        if self.minutes or self.steps or not (full.epochs and full.samples):
            return Budget(self.steps, None if self.steps else self.minutes or DEFAULT_MINUTES)
        return Budget(steps=full.epochs * full.samples // self.recipe().batch_size)

    def command(self) -> str:
        """The command for these settings. Cards get shared, so it names folders without paths."""
        words = ["python", "-m", "train.denoise"]
        for field in fields(self):
            value = getattr(self, field.name)
            source = field.name in ("data", "val", "init")
            if field.name in ("out", "terms") or value is None:
                continue
            if not source and value == field.default:
                continue
            words.append("--" + field.name.replace("_", "-"))
            if source:
                words.append(short_name(value))
            elif value is not True:
                words.append(str(value).removesuffix(".0"))
        return shlex.join(words)

    def _override(self, preset: Preset) -> Preset:
        chosen: dict[str, Any] = {
            name: value
            for name, value in vars(self).items()
            if value is not None and hasattr(preset, name)
        }
        return replace(preset, **chosen)


def short_name(collection: Collection) -> str:
    if isinstance(collection, str | os.PathLike):
        return Path(collection).resolve().name
    return f"{len(collection)} images"
