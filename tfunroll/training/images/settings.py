"""What a user can choose when training to denoise, deblur or upscale."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import tensorflow as tf

from tfunroll.errors import InputError
from tfunroll.io.enlarging import FACTORS, METHODS
from tfunroll.io.planes import Collection, Source, list_sources
from tfunroll.models.card import Card
from tfunroll.models.presets import ARCHITECTURES, FAINTEST_NOISE, Architecture
from tfunroll.operators.base import LinearMap, as_operator
from tfunroll.operators.blur import trimmed
from tfunroll.simulate.kernels import as_kernel
from tfunroll.training.corpus import Corpus
from tfunroll.training.images import examples
from tfunroll.training.images.blurred import Blurred
from tfunroll.training.images.course import ImageCourse
from tfunroll.training.images.degraded import Degraded
from tfunroll.training.images.instruments import Instruments
from tfunroll.training.images.monitor import validation_crops
from tfunroll.training.images.noisy import Paired, Sure
from tfunroll.training.images.objective import Objective
from tfunroll.training.images.own_operator import check_operator
from tfunroll.training.images.patches import Patches
from tfunroll.training.images.shrunk import Shrunk
from tfunroll.training.images.supervised import Supervised
from tfunroll.training.pairs import Pair, paired
from tfunroll.training.recipe import Recipe
from tfunroll.training.unrolled_settings import UnrolledSettings
from tfunroll.types import Array

TASK_OF = {
    "early_share": "denoise",
    "noise": "denoise",
    "clean": "denoise",
    "repeat": "denoise",
    "kernel": "deblur",
    "open_share": "deblur",
    "factor": "upscale",
    "downsampling": "upscale",
    "operator": "reconstruct",
}


@dataclass(frozen=True)
class ImageSettings(UnrolledSettings):
    CHOICES = UnrolledSettings.CHOICES | {
        "loss": ("mse", "sure"),
        "noise": ("white", "real"),
        "factor": FACTORS,
        "downsampling": METHODS,
    }
    FILES = (*UnrolledSettings.FILES, "kernel", "clean", "repeat")

    loss: Literal["mse", "sure"] = "mse"
    noise: Literal["white", "real"] | None = None
    clean: Collection | None = None
    repeat: Collection | None = None
    early_share: float | None = None
    kernel: str | os.PathLike[str] | None = None
    open_share: float | None = None
    factor: int | None = None
    downsampling: str | None = None
    operator: LinearMap | None = None
    grey: bool = False

    def __post_init__(self) -> None:
        for name, task in TASK_OF.items():
            if getattr(self, name) is not None and task != self.task:
                raise InputError(f"{name} does not apply to the task {self.task}")
        super().__post_init__()
        if self.task == "reconstruct" and self.operator is None:
            raise InputError("the task reconstruct needs an operator")
        if not isinstance(self.kernel, str | os.PathLike | None):
            raise InputError("for training, the kernel is a file name or a description")
        if self.loss == "sure" and self.task != "denoise":
            raise InputError("the SURE loss trains denoisers only")
        if self.early_share and (self.own_pictures or self.early_share >= 1):
            raise InputError("early_share must be below 1, and needs clean images alone")
        if sum(x is not None for x in (self.clean, self.repeat)) + (self.loss == "sure") > 1:
            raise InputError("give one of --clean, --repeat and --loss sure")
        if self.targets is not None and self.val is not None:
            raise InputError("pairs are validated on part of --data; leave --val out")
        if self.noise == "real" and (self.sigma or self.preset == "paper"):
            raise InputError("real noise has every level, and needs the fast preset")
        if self.own_pictures and self.data is None:
            raise InputError("this trains on your noisy pictures: name them with --data")

    @property
    def targets(self) -> Collection | None:
        return self.repeat if self.clean is None else self.clean

    @property
    def own_pictures(self) -> bool:
        """Whether the data has its noise already."""
        return self.loss == "sure" or self.targets is not None

    def course(self, strategy: tf.distribute.Strategy) -> ImageCourse:
        parent = self.parent()
        card = parent and parent.card
        inherited = parent and self.architecture_from(parent.architecture)
        colour = (inherited or self.architecture(colour=True)).colour and not self.grey
        recipe = self.recipe(strategy.num_replicas_in_sync, card)
        learned = "real" if inherited and inherited.real_noise else "white"
        real = self.task == "denoise" and (self.noise or learned) == "real"
        if real and not self.sigma and not self.own_pictures:
            recipe = replace(recipe, noise="real")
        patches, crops = self._data(recipe, colour)
        design = inherited or self.architecture(patches.corpus.has_colour)
        design = replace(design, real_noise=real)
        network = self.network(design, parent, strategy)
        return ImageCourse(self.task, network, card, patches, crops, self.loss, self.grey)

    def recipe(self, replicas: int = 1, parent: Card | None = None) -> Recipe:
        recipe = super().recipe(replicas, parent)
        if self.own_pictures:
            recipe = replace(recipe, sigma=self.sigma)
        if self.kernel and self.preset == "fast" and not self.patch_size:
            # A patch must hold more than the blur of one point.
            side = max(trimmed(as_kernel(self.kernel)).shape)
            recipe = replace(recipe, patch_size=max(recipe.patch_size, 3 * side // 2))
        return replace(recipe, kernel=recipe.kernel and os.fspath(recipe.kernel))

    def architecture(self, colour: bool) -> Architecture:
        """The network to train from scratch, on data that has colour or not."""
        design = self.override(ARCHITECTURES[self.task][self.preset])
        if self.preset == "paper":
            # The paper's network sees pixels in [0, 1], whose contrast is about 0.2.
            sigma = self.recipe().sigma if not self.own_pictures else 25
            design = replace(design, noise_level=max((sigma or 0) / 255, 0.2 * FAINTEST_NOISE))
        return replace(design, colour=design.colour and colour and not self.grey)

    def command(self) -> str:
        if self.operator is None:
            return super().command()
        options = super().command().partition(self.task)[2]
        return f"tfunroll.fit(operator={type(self.operator).__name__}){options}"

    def _data(self, recipe: Recipe, colour: bool) -> tuple[Patches, Array]:
        """The training patches and the validation crops."""
        objective = self._objective(recipe, colour)
        corpus = Corpus(*self._sources(), objective.prepare)
        if self.operator is None:
            crops = validation_crops(corpus.validation, multiple=objective.side_multiple)
            # Simulated instruments differ so much that one draw for each crop would say little.
            crops = crops.repeat(5 if recipe.noise == "real" else 1, axis=0)
            return Patches(corpus, objective, recipe, self.seed), crops
        # A user's operator may fit one size only, and is shown colour only if there is some.
        patches = Patches(corpus, self._objective(recipe, corpus.has_colour), recipe, self.seed)
        check_operator(self.operator, patches)
        return patches, validation_crops(corpus.validation, patches.side, multiple=patches.side)

    def _sources(self) -> tuple[Sequence[Source | Pair], list[Source] | None]:
        if self.data is not None and self.targets is not None:
            return paired(self.data, self.targets), None
        validation = None if self.val is None else list_sources(self.val)
        if self.data is not None:
            return list_sources(self.data), validation
        validation = validation or examples.photographs(examples.VALIDATION)
        return examples.photographs(examples.TRAINING), validation

    def _objective(self, recipe: Recipe, colour: bool) -> Objective:
        if self.loss == "sure":
            return Sure(recipe.sigma)
        if self.targets is not None:
            return Paired(recipe.sigma)
        if self.task == "denoise":
            kind = Instruments if recipe.noise == "real" else Supervised
            return kind(recipe.sigma, colour, early_share=recipe.early_share)
        shared = recipe.sigma, colour, self.preset == "fast"
        if self.task == "deblur":
            kernel = None if recipe.kernel is None else as_kernel(recipe.kernel)
            return Blurred(*shared, kernel=kernel, open_share=recipe.open_share or 0)
        if self.task == "upscale":
            return Shrunk(*shared, factor=recipe.factor, method=recipe.downsampling)
        assert self.operator is not None
        return Degraded(*shared, fixed=as_operator(self.operator))
