"""What a user can choose when training for MRI."""

import logging
import os
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.mri.scan import MAX_COILS, Hints
from tfunroll.io.sources import Source
from tfunroll.simulate.phantoms import phantom
from tfunroll.task import task_named
from tfunroll.training.mri.experiment import MriExperiment
from tfunroll.training.mri.simulated import SimulatedScans, as_image
from tfunroll.training.mri.slices import Slices, split
from tfunroll.training.mri.ssdu import SsduSplitter, with_sensitivities
from tfunroll.training.recipe import Recipe
from tfunroll.training.settings import Scope
from tfunroll.training.unrolled_settings import UnrolledSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class MriSettings(UnrolledSettings):
    CHOICES = UnrolledSettings.CHOICES | {"loss": ("mse", "ssdu")}
    FILES = (*UnrolledSettings.FILES, "mask")
    SIGNED = (*UnrolledSettings.SIGNED, "coil_axis", "slice_axis", "readout_axis")

    loss: Literal["mse", "ssdu"] = "mse"
    mask: str | os.PathLike[str] | None = None
    coils: int | None = None
    variable: str | None = None
    domain: str | None = None
    centring: str | None = None
    coil_axis: int | None = None
    slice_axis: int | None = None
    readout_axis: int | None = None
    image_origin: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.mask, str | os.PathLike | None):
            raise InputError("for training, the mask is a file name or a description")
        if (self.coils or 1) > MAX_COILS:
            raise InputError(f"coils must be at most {MAX_COILS}, not {self.coils}")
        if self.loss == "ssdu" and self.data is None:
            raise InputError(
                "the SSDU loss trains on your undersampled scans: name them with --data"
            )
        for name in ("mask", "coils", "sigma", "patch_size"):
            if self.loss == "ssdu" and getattr(self, name) is not None:
                raise InputError(f"{name} does not apply to the SSDU loss, which simulates nothing")

    def experiment(self, replicas: int = 1, scope: Scope = nullcontext) -> MriExperiment:
        parent = self.parent()
        card = parent and parent.card
        design = self.override(task_named("mri").architectures[self.preset])
        if parent:
            design = self.architecture_from(parent.architecture)
        recipe = self.recipe(replicas, card)
        recipe = replace(recipe, mask=recipe.mask and os.fspath(recipe.mask))
        training, validation = self._slices()
        source = self._source(recipe, np.array([each.shape[-2:] for each in training.sample]))
        network = self.network(design, parent, scope)
        return MriExperiment(network, card, recipe, training, validation, source, self.seed)

    def _slices(self) -> tuple[Slices, Slices]:
        supervised = self.loss == "mse"
        data = phantoms() if self.data is None else self.data
        training, validation = split(data, self.val, self.override(Hints()), supervised)
        if self.samples:
            if self.samples > len(training):
                raise InputError(f"samples is {self.samples}, but there are {len(training)} slices")
            order = np.random.default_rng(self.seed).permutation(len(training))
            training = [training[index] for index in order[: self.samples]]
        prepare = as_image if supervised else with_sensitivities
        return Slices(training, prepare), Slices(validation, prepare)

    def _source(self, recipe: Recipe, sides: np.ndarray) -> SimulatedScans | SsduSplitter:
        rows, columns = map(int, np.median(sides, axis=0))
        if self.loss == "ssdu":
            return SsduSplitter((rows, columns))
        # A mask in a file fits whole slices only.
        if not (recipe.mask and Path(recipe.mask).is_file()):
            rows, columns = min(rows, recipe.patch_size), min(columns, recipe.patch_size)
        return SimulatedScans(
            (rows, columns), recipe.mask, recipe.sigma, recipe.coils, augment=not recipe.samples
        )


def phantoms() -> list[Source]:
    log.warning("no --data: training on generated phantoms, which are not real anatomy")
    rng = np.random.default_rng(0)
    return [phantom(128, rng) for _ in range(200)]
