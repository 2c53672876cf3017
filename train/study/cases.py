"""One test image's error, and the terms of SURE for it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tfunroll.evaluation.trials import PEAK, psnr
from tfunroll.operators import Operator
from tfunroll.risk.probes import divergence
from tfunroll.types import Array, Tensor


@dataclass(frozen=True)
class Case:
    """A batch of one."""

    clean: Tensor
    measurement: Tensor
    operator: Operator
    restore: Callable[[Tensor], Tensor]
    variance: float
    """Of the noise in each real number that was measured."""
    count: int
    """How many real numbers were measured."""
    unit: float = 1.0
    """Brings a real number's squared error to that of a sample on the 0–255 scale."""
    shown: Callable[[Tensor], Array] = np.asarray
    """An image as it is scored, on the 0–255 scale."""

    def scores(self, seed: int) -> dict[str, float]:
        """`mse`, `sure`, `rss` and `dof` are those of the measurement, per sample."""
        estimates = []

        def predict(measurement: Tensor) -> Tensor:
            estimates.append(self.restore(measurement))
            return self.operator.forward(estimates[-1])

        dof = float(divergence(predict, self.measurement, seed=seed)[0]) / self.count
        predicted, clean = self.operator.forward(estimates[0]), self.shown(self.clean)
        rss, mse = (
            float(np.sum(np.square(predicted - other), dtype=float)) / self.count
            for other in (self.measurement, self.operator.forward(self.clean))
        )
        return {
            "psnr": psnr(self.shown(estimates[0]).clip(0, PEAK), clean, PEAK),
            "input_psnr": psnr(self.shown(self.operator.start(self.measurement)), clean, PEAK),
            "mse": self.unit * mse,
            "sure": self.unit * (rss - self.variance + 2 * self.variance * dof),
            "rss": self.unit * rss,
            "dof": dof,
        }
