"""Training on patches of images."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tfunroll.layers.precision import hidden_policy
from tfunroll.models.card import Card
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.training.experiment import Experiment, digest
from tfunroll.training.images import examples
from tfunroll.training.images.patches import Patches
from tfunroll.types import Array, Example, Tensor

if TYPE_CHECKING:
    from tfunroll.training.images.monitor import Monitor


@dataclass(eq=False)
class ImageExperiment(Experiment):
    task: str
    network: UnrolledNetwork
    parent: Card | None
    patches: Patches
    crops: Array
    loss_name: str
    grey: bool

    def __post_init__(self) -> None:
        self.recipe = self.patches.recipe
        self.precision = hidden_policy()
        self.exportable = self.task != "reconstruct"
        crops, rng = np.asarray(self.crops, np.float32), np.random.default_rng(0)
        self.held_out = self.patches.objective.example(crops, rng, validating=True)

    @cached_property
    def monitor(self) -> "Monitor":
        from tfunroll.training.images.monitor import Monitor

        return Monitor(self.network, self.patches.objective, self.held_out)

    def batch(self, step: int) -> Example:
        return self.patches.batch(step)

    def loss(self, example: Example, training: bool) -> Tensor:
        return self.patches.objective.loss(self.network, example, training)

    def validate(self) -> dict[str, float]:
        return self.monitor.validate()

    def report(self, folder: Path) -> dict[str, Any]:
        from tfunroll.training.images.report import report

        return report(self.network, self.task, self.patches, self.monitor, folder)

    def identity(self) -> dict[str, Any]:
        corpus = self.patches.corpus
        data = f"{len(corpus)} images ({digest(corpus.known_planes)})"
        identity = {"loss": self.loss_name, "grey": self.grey, "data": data}
        if self.recipe.kernel or self.task == "reconstruct":
            # A kernel's file, or a user's code, can change under the same name.
            roughness = np.std(np.diff(np.ravel(self.held_out["measurement"])))
            identity["the measurements' texture"] = f"{roughness:.4g}"
        return identity

    def provenance(self) -> dict[str, Any]:
        data = {"name": examples.NAME, "terms": examples.TERMS, "images": len(self.patches.corpus)}
        seen = self.patches.objective.seen | self.seen_earlier
        return data | ({"noisy_pictures": seen} if seen else {})
