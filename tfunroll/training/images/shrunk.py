"""Learning to upscale."""

import math
from dataclasses import dataclass

from keras import ops

from tfunroll.io.enlarging import FACTORS
from tfunroll.operators import Downsampling, Operator
from tfunroll.simulate.noise import Normal, as_index
from tfunroll.training.images.degraded import Degraded
from tfunroll.types import Example, Tensor


@dataclass(frozen=True)
class Shrunk(Degraded):
    """Downsampling by `factor` and `method`, or by ones drawn for each batch."""

    factor: int | None = None
    method: str | None = None
    side_multiple = math.lcm(*FACTORS)

    def operator(self, example: Example) -> Operator:
        return Downsampling(self.factor or example["factor"][0], example["box"][0])

    def draw(self, batch: int, normal: Normal, validating: bool) -> Example:
        factor = min(FACTORS) + as_index(len(FACTORS), normal(()))
        box = self.method == "box" if self.method or validating else as_index(5, normal(())) == 0
        # Most pictures that are enlarged have no noise to speak of.
        noisy = ops.logical_and(as_index(6, normal((batch,))) == 0, not validating)
        return {
            "sigma": ops.where(noisy, 2 * super().draw(batch, normal, validating)["sigma"], 0.0),
            "factor": ops.full((batch,), self.factor or (3 if validating else factor), "int32"),
            "box": ops.full((batch,), box, "bool"),
        }

    def example(self, patches: Tensor, normal: Normal, validating: bool = False) -> Example:
        """The measurement is padded to the patch's size, so that one graph serves every factor."""
        example = super().example(patches, normal, validating)
        spare = patches.shape[1] - ops.shape(example["measurement"])[1]
        padded = ops.pad(example["measurement"], [(0, 0), (0, spare), (0, spare), (0, 0)])
        return example | {"measurement": ops.reshape(padded, ops.shape(patches))}

    def measurement(self, example: Example) -> Tensor:
        side = example["clean"].shape[1] // (self.factor or example["factor"][0])
        return example["measurement"][:, :side, :side]
