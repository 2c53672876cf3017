"""What the pipeline and the loop need to know about a way of learning."""

from abc import ABC, abstractmethod

from numpy.random import Generator

from tfunroll.layers.levels import Levels
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.operators import Operator
from tfunroll.types import Array, Example, Tensor


class Objective(ABC):
    side_multiple = 1
    """What the sides of patches must divide by."""
    may_transpose = True

    @property
    def seen(self) -> set[str]:
        """The fingerprints of the noisy pictures that it has read."""
        return set()

    @abstractmethod
    def prepare(self, plane: Array) -> list[Array]:
        """What to cut patches from, for a plane as stored. Raises InputError to refuse it."""

    def augment(self, patches: Array, rng: Generator) -> Array:
        """Vary a batch of patches, beyond the flips and turns that all patches get."""
        return patches

    @abstractmethod
    def example(self, patches: Array, rng: Generator, validating: bool = False) -> Example:
        """A training batch of arrays."""

    def operator(self, example: Example) -> Operator | None:
        """None for denoising."""
        return None

    def unroll(
        self, network: UnrolledNetwork, example: Example, measurement: Tensor, training: bool
    ) -> list[Tensor]:
        """The estimates for the example's measurement, or for one near it."""
        levels = Levels(*map(example.get, Levels._fields)) if "spectrum" in example else None
        known = example["sigma"], self.operator(example), example.get("contrast")
        return network.unroll(measurement, *known, training, levels=levels)

    @abstractmethod
    def loss(self, network: UnrolledNetwork, example: Example, training: bool) -> Tensor:
        """One loss per patch."""
