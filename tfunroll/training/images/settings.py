"""What a user can choose when training to denoise, deblur or upscale."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Literal

from tfunroll.errors import InputError
from tfunroll.io.enlarging import FACTORS, METHODS
from tfunroll.io.sources import Collection, Source, list_sources
from tfunroll.models.card import Card
from tfunroll.models.presets import FAINTEST_NOISE, Architecture
from tfunroll.operators.base import LinearMap
from tfunroll.operators.blur import trimmed
from tfunroll.simulate.kernels import as_kernel
from tfunroll.task import task_named
from tfunroll.training.corpus import Corpus, Pair, paired
from tfunroll.training.images import examples
from tfunroll.training.images.experiment import ImageExperiment
from tfunroll.training.images.objective import Objective
from tfunroll.training.images.patches import Patches, validation_crops
from tfunroll.training.recipe import Recipe
from tfunroll.training.settings import Scope
from tfunroll.training.unrolled_settings import UnrolledSettings
from tfunroll.types import Array

OPTIONS_OF_SOME = (
    *("early_share", "noise", "clean", "repeat", "kernel", "open_share"),
    *("factor", "downsampling", "operator"),
)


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
        for name in OPTIONS_OF_SOME:
            if getattr(self, name) is not None and name not in task_named(self.task).options:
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
            raise InputError("real noise has every level, and does not suit the paper preset")
        if self.own_pictures and self.data is None:
            raise InputError("this trains on your noisy pictures: name them with --data")

    @property
    def targets(self) -> Collection | None:
        return self.repeat if self.clean is None else self.clean

    @property
    def own_pictures(self) -> bool:
        """Whether the data has its noise already."""
        return self.loss == "sure" or self.targets is not None

    def experiment(self, replicas: int = 1, scope: Scope = nullcontext) -> ImageExperiment:
        parent = self.parent()
        card = parent and parent.card
        inherited = parent and self.architecture_from(parent.architecture)
        colour = (inherited or self.architecture(colour=True)).colour and not self.grey
        recipe = self.recipe(replicas, card)
        learned = "real" if inherited and inherited.real_noise else recipe.noise
        real = self.task == "denoise" and (self.noise or learned) == "real"
        if self.task == "denoise":
            simulated = real and not self.sigma and not self.own_pictures
            recipe = replace(recipe, noise="real" if simulated else self.noise)
        patches, crops = self._data(recipe, colour)
        design = inherited or self.architecture(patches.corpus.has_colour)
        design = replace(design, real_noise=real)
        network = self.network(design, parent, scope)
        return ImageExperiment(self.task, network, card, patches, crops, self.loss, self.grey)

    def recipe(self, replicas: int = 1, parent: Card | None = None) -> Recipe:
        recipe = super().recipe(replicas, parent)
        if self.own_pictures:
            recipe = replace(recipe, sigma=self.sigma, varied=False, early_share=None)
        if self.kernel and self.preset != "paper" and not self.patch_size:
            # A patch must hold more than the blur of one point.
            side = max(trimmed(as_kernel(self.kernel)).shape)
            recipe = replace(recipe, patch_size=max(recipe.patch_size, 3 * side // 2))
        return replace(recipe, kernel=recipe.kernel and os.fspath(recipe.kernel))

    def architecture(self, colour: bool) -> Architecture:
        """The network to train from scratch, on data that has colour or not."""
        design = self.override(task_named(self.task).architectures[self.preset])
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
        from tfunroll.training.images.own_operator import check_operator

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
        objective = task_named(self.task).objective
        assert objective
        return objective(self, recipe, colour)
