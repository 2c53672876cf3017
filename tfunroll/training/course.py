"""What the one run and loop need to know about a task."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tfunroll.models.card import Card
from tfunroll.training.recipe import Recipe
from tfunroll.types import Array, Example, Tensor

PICTURE_FILE = "before_after.png"


class Course(ABC):
    """A network that is ready to train, its data, and how it is judged."""

    network: keras.Model
    """Made under the run's strategy. Its `architecture` is a dataclass, which goes on the card."""
    recipe: Recipe
    parent: Card | None
    """The card of the model that it starts from."""
    precision: str
    """The Keras policy of the network's hidden layers."""
    exportable = True

    @abstractmethod
    def dataset(self, first_step: int) -> tf.data.Dataset:
        """Endless examples. Batch t depends on the seed and t alone, so a run resumes exactly."""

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


def digest(arrays: Iterable[Array]) -> str:
    """Enough to notice that a run is being resumed on other data."""
    running = hashlib.sha256()
    for array in arrays:
        running.update(str(array.shape).encode() + array[:8, :8].round().astype(int).tobytes())
    return running.hexdigest()[:8]
