"""Learning to invert an operator, from clean images that it degrades."""

from collections.abc import Callable
from dataclasses import dataclass

from keras import ops

from tfunroll.models.unrolled import UnrolledNetwork, contrast_of
from tfunroll.operators import Operator
from tfunroll.simulate.noise import Normal, as_uniform
from tfunroll.training.images.supervised import Supervised
from tfunroll.types import Example, Tensor

FAINT_SIGMA = 2.5
EASY_ERROR = 20.0
"""Patches with a squared error below this add little to a picture's, and so count for less."""


@dataclass(frozen=True)
class Degraded(Supervised):
    """y = Φx + noise, for one `fixed` Φ. Subclasses draw theirs for each example."""

    logarithmic: bool = True
    """Whether to minimise the error's logarithm, so that mild and severe cases count alike."""
    fixed: Operator | None = None
    grey_share = 0.75

    def operator(self, example: Example) -> Operator:
        assert self.fixed
        return self.fixed

    def draw(self, batch: int, normal: Normal, validating: bool) -> Example:
        """`sigma` and what defines the operator, each with a batch axis."""
        spread = normal((batch,))
        sigma = ops.minimum(FAINT_SIGMA * ops.exp(ops.maximum(0.7 * spread, 0.9 * spread)), 50)
        if self.fixed:
            # `reconstruct` takes a user's measurement as free of noise unless told otherwise.
            sigma = ops.where(as_uniform(normal((batch,))) < 0.4, 0.0, sigma)
        return {"sigma": ops.full((batch,), FAINT_SIGMA) if validating else sigma}

    def example(self, patches: Tensor, normal: Normal, validating: bool = False) -> Example:
        batch, height, width, channels = patches.shape
        if self.fixed and channels is None:
            # A user's operator may rely on a known number of channels.
            def knowing(count: int) -> Callable[[], Example]:
                return lambda: self.example(
                    ops.reshape(patches, (batch, height, width, count)), normal
                )

            if not self.colour:
                return knowing(1)()
            return ops.cond(ops.shape(patches)[-1] == 1, knowing(1), knowing(3))
        example = self.draw(batch, normal, validating) | {"clean": patches}
        if self.sigma is not None:
            example["sigma"] = ops.full((batch,), self.sigma)
        operator = self.operator(example)
        exact = operator.forward(patches)
        sigma = ops.reshape(example["sigma"], (batch, *[1] * (len(exact.shape) - 1)))
        measurement = exact + sigma * normal(ops.shape(exact))
        # A patch has less contrast than a picture, and a batch of them about as much.
        collage = ops.reshape(operator.start(measurement), (1, -1, width, ops.shape(patches)[-1]))
        contrast = contrast_of(collage) * ops.exp((0 if validating else 0.2) * normal((batch,)))
        return example | {"measurement": measurement, "contrast": contrast}

    def loss(self, network: UnrolledNetwork, example: Example, training: bool) -> Tensor:
        error = self.squared_error(network, example, training)
        return ops.log(error + EASY_ERROR) if self.logarithmic else error / 255
