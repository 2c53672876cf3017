"""Test images' errors, and the terms of SURE for them."""

from collections.abc import Callable
from dataclasses import dataclass

import keras
from keras import ops

from tfunroll.operators import Operator
from tfunroll.types import Tensor

PEAK = 255.0


@dataclass(frozen=True)
class Case:
    """A batch of images. Each figure has one value for each of them."""

    clean: Tensor
    measurement: Tensor
    operator: Operator
    restore: Callable[[Tensor], Tensor]
    variance: Tensor
    """Of the noise in each real number that was measured."""
    count: Tensor
    """How many real numbers were measured."""
    unit: float = 1.0
    """Brings a real number's squared error to that of a sample on the 0–255 scale."""
    shown: Callable[[Tensor], Tensor] = ops.convert_to_tensor
    """An image as it is scored, on the 0–255 scale."""

    def psnr(self, estimate: Tensor, clipped: bool = True) -> Tensor:
        shown = ops.clip(self.shown(estimate), 0, PEAK) if clipped else self.shown(estimate)
        mse = ops.mean(ops.square(shown - self.shown(self.clean)), axis=(1, 2, 3))
        return 10 * ops.log10(PEAK**2 / ops.maximum(mse, 1e-10))

    def scores(self, probe: Tensor) -> dict[str, Tensor]:
        """`mse`, `sure`, `rss` and `dof` are those of the measurement, per sample.

        `probe` is random signs b in the measurement's shape, for tr J = E[bᵀJb].
        """

        def per_sample(values: Tensor) -> Tensor:
            return ops.sum(values, axis=(1, 2, 3)) / self.count

        estimate, response = pull_back(self.restore, self.measurement, self.operator.adjoint(probe))
        predicted, dof = self.operator.forward(estimate), per_sample(probe * response)
        rss = per_sample(ops.square(predicted - self.measurement))
        mse = per_sample(ops.square(predicted - self.operator.forward(self.clean)))
        return {
            "psnr": self.psnr(estimate),
            "input_psnr": self.psnr(self.operator.start(self.measurement), clipped=False),
            "mse": self.unit * mse,
            "sure": self.unit * (rss - self.variance + 2 * self.variance * dof),
            "rss": self.unit * rss,
            "dof": dof,
        }


def pull_back(
    function: Callable[[Tensor], Tensor], at: Tensor, probe: Tensor
) -> tuple[Tensor, ...]:
    """The function's value, and Jᵀ·probe. Keras has no operation for this."""
    if keras.backend.backend() == "jax":
        import jax

        value, transposed = jax.vjp(function, at)
        return value, transposed(probe)[0]
    import tensorflow as tf

    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(at)
        value = function(at)
    return value, tape.gradient(value, at, probe)
