"""What deblurring, upscaling and any other operator share: from measurements to a Result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tfunroll.io.planes import as_float
from tfunroll.restore.arrays import in_type
from tfunroll.restore.result import Result, overall_sigma
from tfunroll.risk.measurement import assess_measurement, summarise_measurements
from tfunroll.risk.noise import WhiteNoise
from tfunroll.risk.report import Risk, with_rounding
from tfunroll.types import Array


@dataclass(frozen=True)
class Inversion:
    """How one kind of measurement is restored."""

    find_noise: Callable[[Array], WhiteNoise]
    solver: Callable[[Array, float], Callable[[Array], Sequence[Array]]]
    """For a plane and its σ, the function from that plane, or one near it, to x and Φx."""
    to_float: Callable[[Array], Array] = as_float

    def restore(
        self, planes: list[Array], views: list[Array], restored: Array, sigma: float | None
    ) -> Result:
        """Fill each view of `restored` from its plane."""
        total_sigma = with_rounding(sigma, restored)
        noises, predictions = [], []
        for stored, view in zip(planes, views, strict=True):
            plane = self.to_float(stored)
            noise = self.find_noise(plane) if total_sigma is None else WhiteNoise(total_sigma)
            image, predicted = self.solver(plane, noise.sigma)(plane)
            view[...] = in_type(image, restored.dtype)
            noises.append(noise)
            predictions.append(predicted)

        def assess() -> Risk:
            outcomes = []
            for stored, noise, predicted in zip(planes, noises, predictions, strict=True):
                plane = self.to_float(stored)
                found = noise if sigma is None else self.find_noise(plane)
                solve = self.solver(plane, noise.sigma)
                outcomes.append(assess_measurement(plane, predicted, solve, found, total_sigma))
            return summarise_measurements(outcomes)

        return Result(restored, overall_sigma(sigma, tuple(noises)), tuple(noises), assess)
