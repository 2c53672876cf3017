"""Learning to invert an operator, from clean images that it degrades."""

from dataclasses import dataclass, field

import numpy as np
from keras import ops
from numpy.random import Generator

from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.operators import Operator
from tfunroll.simulate.degradations import Degradation
from tfunroll.simulate.noise import add_noise
from tfunroll.training.images.supervised import Supervised
from tfunroll.types import Array, Example, Tensor

FAINT_SIGMA = 2.5
EASY_ERROR = 0.004
"""An error below this share of the squared contrast is hard to see, and so counts for less."""
LIGHT_WEIGHT = 80.0
"""Of errors in local means. The squared error alone hardly minds a spot that loses light."""


@dataclass(frozen=True)
class Degraded(Supervised):
    """y = Φx + noise, for one `fixed` Φ. Subclasses draw theirs for each example."""

    logarithmic: bool = True
    """Whether to minimise the error's logarithm, so that mild and severe cases count alike."""
    fixed: Operator | None = None
    real: bool = field(default=False, kw_only=True)
    """Whether most examples are of all kinds of scenes, as instruments would record them."""
    grey_share = 0.55

    def operator(self, example: Example) -> Operator:
        assert self.fixed
        return self.fixed

    def example(self, patches: Array, rng: Generator, validating: bool = False) -> Example:
        assert self.fixed
        sigma = self.sigmas(len(patches), rng, validating)
        if self.sigma is None and not validating:
            # `reconstruct` takes a user's measurement as free of noise unless told otherwise.
            sigma *= rng.random(len(sigma)) > 0.4
        exact = self.fixed.forward(ops.convert_to_tensor(patches))
        measurement = add_noise(ops.convert_to_numpy(exact), sigma, rng)
        start = ops.convert_to_numpy(self.fixed.start(ops.convert_to_tensor(measurement)))
        example = {"clean": patches, "measurement": measurement, "sigma": sigma}
        return example | {"contrast": self.contrasts(start, rng, validating)}

    def sigmas(self, count: int, rng: Generator, validating: bool) -> Array:
        spread = rng.standard_normal(count) * (not validating)
        drawn = np.minimum(FAINT_SIGMA * np.exp(np.maximum(0.7 * spread, 0.9 * spread)), 50)
        return np.asarray(drawn if self.sigma is None else [self.sigma] * count, np.float32)

    def contrasts(self, pictures: Array, rng: Generator, validating: bool) -> Array:
        """A patch has less contrast than a picture, and a batch of them about as much."""
        contrast = np.full(len(pictures), np.sqrt(pictures.var(axis=(0, 1, 2)).mean()))
        if self.real:
            own = 1.15 * np.sqrt(pictures.var(axis=(1, 2)).mean(axis=-1)) + 0.5
            contrast = np.where(rng.random(len(own)) < 0.4, np.maximum(own, contrast), own)
        return rng.lognormal(np.log(contrast + 1e-9), 0.2 * (not validating)).astype(np.float32)

    def stacked(self, members: list[Degradation], rng: Generator, validating: bool) -> Example:
        members = [
            each._replace(headroom=0 * each.clean) if each.headroom is None else each
            for each in members
        ]
        fields = zip(Degradation._fields, zip(*members, strict=True), strict=True)
        example = {name: 255 * np.array(values, np.float32) for name, values in fields}
        return example | {"contrast": self.contrasts(example["measurement"], rng, validating)}

    def squares(self, estimate: Tensor, example: Example) -> Tensor:
        if not self.real:
            return super().squares(estimate, example)
        # A blown light may be anything from white to its true brightness.
        error = estimate - example["clean"]
        error -= ops.minimum(ops.relu(error), example["headroom"])
        light = ops.average_pool(error * self.counted(example), 12, 4, "same")
        return ops.square(error) + LIGHT_WEIGHT * ops.mean(ops.square(light), (1, 2), keepdims=True)

    def loss(self, network: UnrolledNetwork, example: Example, training: bool) -> Tensor:
        error = self.squared_error(network, example, training)
        easy = EASY_ERROR * ops.square(example["contrast"]) + 1e-3
        return ops.log(error + easy) if self.logarithmic else error / 255
