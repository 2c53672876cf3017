"""Everything that a user can choose about a training run."""

import math
import os
import shlex
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, TypeVar

from tfunroll.errors import InputError
from tfunroll.io.enlarging import FACTORS, METHODS
from tfunroll.io.planes import Collection, short_name
from tfunroll.models.card import Card
from tfunroll.models.presets import ARCHITECTURES, Architecture
from tfunroll.models.unrolled import FAINTEST_NOISE
from tfunroll.operators.base import LinearMap
from tfunroll.operators.blur import trimmed
from tfunroll.simulate.kernels import as_kernel
from tfunroll.training.recipe import RECIPES, Budget, Recipe

DEFAULT_MINUTES = 5.0
CHOICES: dict[str, tuple[object, ...]] = {
    "task": tuple(RECIPES),
    "preset": ("fast", "paper"),
    "loss": ("mse", "sure"),
    "sharing": ("shared", "changing"),
    "factor": FACTORS,
    "downsampling": METHODS,
}
TASK_OF = {
    "kernel": "deblur",
    "open_share": "deblur",
    "factor": "upscale",
    "downsampling": "upscale",
    "operator": "reconstruct",
}

Preset = TypeVar("Preset", Architecture, Recipe)


@dataclass(frozen=True)
class Settings:
    """The options of the training commands. None leaves a choice to the preset."""

    data: Collection | None = None
    task: str = "denoise"
    val: Collection | None = None
    out: str | os.PathLike[str] | None = None
    terms: str | None = None
    minutes: float | None = None
    steps: int | None = None
    preset: str = "fast"
    loss: Literal["mse", "sure"] = "mse"
    sigma: float | None = None
    kernel: str | os.PathLike[str] | None = None
    open_share: float | None = None
    factor: int | None = None
    downsampling: str | None = None
    operator: LinearMap | None = None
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
                choices = " or ".join(map(str, CHOICES[name]))
                raise InputError(f"{name} must be {choices}, not {value!r}")
            if value is not None and TASK_OF.get(name, self.task) != self.task:
                raise InputError(f"{name} does not apply to the task {self.task}")
            noiseless = name == "sigma" and value == 0 and self.task != "denoise"
            number = isinstance(value, int | float) and name not in ("seed", "grey")
            if number and not noiseless and not 0 < value < math.inf:
                raise InputError(f"{name} must be a positive number, not {value}")
        if not 0 <= self.seed < 2**31:
            raise InputError(f"seed must be from 0 to {2**31 - 1}, not {self.seed}")
        if self.minutes and self.steps:
            raise InputError("give minutes or steps, not both")
        if self.task == "reconstruct" and self.operator is None:
            raise InputError("the task reconstruct needs an operator")
        if not isinstance(self.kernel, str | os.PathLike | None):
            raise InputError("for training, the kernel is a file name or a description")
        if self.loss == "sure" and self.task != "denoise":
            raise InputError("the SURE loss trains denoisers only")
        if self.loss == "sure" and self.data is None:
            raise InputError("the SURE loss trains on your noisy pictures: name them with --data")

    def recipe(self, replicas: int = 1, parent: Card | None = None) -> Recipe:
        """`parent` is the card of `init`."""
        recipe = RECIPES[self.task][self.preset]
        recipe = replace(recipe, batch_size=replicas * math.ceil(recipe.batch_size / replicas))
        if self.batch_size and self.batch_size % replicas:
            raise InputError(f"the batch size must be a multiple of the {replicas} devices")
        if parent:
            # The full rate would undo what the model has learned.
            caution = 8 if parent.task == self.task else 3
            recipe = replace(recipe, learning_rate=recipe.learning_rate / caution)
        if self.loss == "sure":
            recipe = replace(recipe, sigma=None)
        if self.kernel and self.preset == "fast":
            # A patch must hold more than the blur of one point.
            side = max(trimmed(as_kernel(self.kernel)).shape)
            recipe = replace(recipe, patch_size=max(recipe.patch_size, 3 * side // 2))
        recipe = self._override(recipe)
        return replace(recipe, kernel=recipe.kernel and os.fspath(recipe.kernel))

    def architecture(self, colour: bool) -> Architecture:
        """The network to train from scratch, on data that has colour or not."""
        design = self._override(ARCHITECTURES[self.task][self.preset])
        if self.preset == "paper":
            # The paper's network sees pixels in [0, 1], whose contrast is about 0.2.
            sigma = self.recipe().sigma if self.loss == "mse" else 25
            design = replace(design, noise_level=max((sigma or 0) / 255, 0.2 * FAINTEST_NOISE))
        return replace(design, colour=design.colour and colour and not self.grey)

    def architecture_from(self, parent: Architecture) -> Architecture:
        """The network to train from `init`: its proximal block, in this task's loop."""
        preset = ARCHITECTURES[self.task][self.preset]
        iterations = parent.iterations
        if parent.step == "gradient" != preset.step:
            parent, iterations = replace(parent, step=preset.step), preset.iterations
        design = replace(
            parent, iterations=self.iterations or iterations, sharing=self.sharing or parent.sharing
        )
        if self._override(design) != design or (design.prox, design.step) != (
            preset.prox,
            preset.step,
        ):
            raise InputError(
                f"{self.init} is another network than these settings ask for: {parent}"
            )
        return design

    def budget(self) -> Budget:
        full = RECIPES[self.task][self.preset]
        if self.minutes or self.steps or not (full.epochs and full.samples):
            return Budget(self.steps, None if self.steps else self.minutes or DEFAULT_MINUTES)
        return Budget(steps=full.epochs * full.samples // self.recipe().batch_size)

    def command(self) -> str:
        """The command for these settings. Cards get shared, so it names folders without paths."""
        words = ["python", "-m", f"train.{self.task}"]
        for field in fields(self):
            value = getattr(self, field.name)
            source = field.name in ("data", "val", "init", "kernel")
            if field.name in ("task", "out", "terms", "operator") or value is None:
                continue
            if not source and value == field.default:
                continue
            words.append("--" + field.name.replace("_", "-"))
            if source:
                words.append(short_name(value))
            elif value is not True:
                words.append(str(value).removesuffix(".0"))
        if self.operator is not None:
            return f"tfunroll.fit(operator={type(self.operator).__name__}) {shlex.join(words[3:])}"
        return shlex.join(words)

    def _override(self, preset: Preset) -> Preset:
        chosen: dict[str, Any] = {
            name: value
            for name, value in vars(self).items()
            if value is not None and hasattr(preset, name)
        }
        return replace(preset, **chosen)
