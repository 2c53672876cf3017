"""What the pipeline and the loop need to know about a way of learning."""

from abc import ABC, abstractmethod

import numpy as np

from tfunroll.layers.levels import Levels
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.operators import Operator
from tfunroll.simulate.noise import Normal
from tfunroll.types import Array, Example, Tensor


class Objective(ABC):
    side_multiple = 1
    """What the sides of patches must divide by."""
    may_transpose = True

    @abstractmethod
    def prepare(self, plane: Array) -> list[Array]:
        """What to cut patches from, for a plane as stored. Raises InputError to refuse it."""

    def augment(self, patches: Array, rng: np.random.Generator) -> Array:
        """Vary a batch of patches, beyond the flips and turns that all patches get."""
        return patches

    @abstractmethod
    def example(self, patches: Tensor, normal: Normal, validating: bool = False) -> Example:
        """A training batch from patches. All randomness comes from `normal`."""

    def measurement(self, example: Example) -> Tensor:
        return example["measurement"]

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
