"""Training on patches of images."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfunroll.models.card import Card
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.training.course import Course, digest
from tfunroll.training.images import examples
from tfunroll.training.images.monitor import Monitor
from tfunroll.training.images.noisy import OwnPictures
from tfunroll.training.images.patches import Patches
from tfunroll.training.images.report import report
from tfunroll.training.unrolled_settings import precision_of
from tfunroll.types import Array, Example, Tensor


@dataclass(eq=False)
class ImageCourse(Course):
    task: str
    network: UnrolledNetwork
    parent: Card | None
    patches: Patches
    crops: Array
    loss_name: str
    grey: bool

    def __post_init__(self) -> None:
        self.recipe = self.patches.recipe
        self.precision = precision_of(self.network.architecture)
        self.exportable = self.task != "reconstruct"
        self.monitor = Monitor(self.network, self.patches.objective, self.crops)

    def dataset(self, first_step: int) -> tf.data.Dataset:
        return self.patches.dataset(first_step)

    def loss(self, example: Example, training: bool) -> Tensor:
        return self.patches.objective.loss(self.network, example, training)

    def validate(self) -> dict[str, float]:
        return self.monitor.validate()

    def report(self, folder: Path) -> dict[str, Any]:
        return report(self.network, self.task, self.patches, self.monitor, folder)

    def identity(self) -> dict[str, Any]:
        corpus = self.patches.corpus
        data = f"{len(corpus)} images ({digest(corpus.known_planes)})"
        identity = {"loss": self.loss_name, "grey": self.grey, "data": data}
        if self.recipe.kernel or self.task == "reconstruct":
            # A kernel's file, or a user's code, can change under the same name.
            roughness = np.std(np.diff(np.ravel(self.monitor.example["measurement"])))
            identity["the measurements' roughness"] = f"{roughness:.4g}"
        return identity

    def provenance(self) -> dict[str, Any]:
        data = {"name": examples.NAME, "terms": examples.TERMS, "images": len(self.patches.corpus)}
        objective = self.patches.objective
        return data | (
            {"noisy_pictures": objective.seen} if isinstance(objective, OwnPictures) else {}
        )
