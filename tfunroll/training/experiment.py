"""What a training loop needs to know about a task."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import keras

from tfunroll.models.card import Card
from tfunroll.training.recipe import Recipe
from tfunroll.types import Array, Example, Tensor

PICTURE_FILE = "before_after.png"


class Experiment(ABC):
    """A network that is ready to train, its data, and how it is judged.

    Batches are made with NumPy and losses with `keras.ops`, so only judging needs TensorFlow.
    """

    network: keras.Model
    """Its `architecture` is a dataclass, which goes on the card."""
    recipe: Recipe
    parent: Card | None
    """The card of the model that it starts from."""
    precision: str
    """The Keras policy of the network's hidden layers."""
    exportable = True
    seen_earlier: frozenset[str] = frozenset()
    """The noisy pictures that the run had read before it was interrupted."""

    @abstractmethod
    def batch(self, step: int) -> Example:
        """It depends on the seed and the step alone, so a run resumes exactly."""

    @abstractmethod
    def loss(self, example: Example, training: bool) -> Tensor:
        """One loss per member of the batch."""

    @abstractmethod
    def validate(self) -> dict[str, float]:
        """Scores by TensorBoard tag, with `loss/validation`. It may write other summaries too."""

    @abstractmethod
    def report(self, folder: Path) -> dict[str, Any]:
        """The closing scores on held-out data. It leaves PICTURE_FILE in `folder`."""

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """What must not change before a resumption, beyond the architecture and the recipe."""

    @abstractmethod
    def provenance(self) -> dict[str, Any]:
        """The card's entry on the data, with the `name` and `terms` of the built-in examples."""

    def optimizer(self) -> keras.Optimizer:
        if self.recipe.optimizer == "adam":
            return keras.optimizers.Adam(self.recipe.learning_rate, beta_1=0.9)
        return keras.optimizers.Muon(
            self.recipe.learning_rate,
            momentum=0.9,
            weight_decay=0.05,
            adam_lr_ratio=2.5,
            adam_beta_2=0.99,
            adam_weight_decay=None,
            epsilon=1e-10,
        )


def digest(arrays: Iterable[Array]) -> str:
    """Enough to notice that a run is being resumed on other data."""
    running = hashlib.sha256()
    for array in arrays:
        running.update(str(array.shape).encode() + array[:8, :8].round().astype(int).tobytes())
    return running.hexdigest()[:8]
