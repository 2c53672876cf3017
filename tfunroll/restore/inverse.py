"""What deblurring, upscaling and any other operator share: from measurements to a Result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tfunroll.models.tiles import Tiling
from tfunroll.noise.description import WhiteNoise
from tfunroll.noise.equivalent import equivalent_noise
from tfunroll.planes import distinct_channels
from tfunroll.restore.arrays import in_type
from tfunroll.restore.misfit import non_negative, revised_sigma
from tfunroll.restore.result import Result, overall_sigma
from tfunroll.restore.window import richest_window
from tfunroll.risk.measurement import MeasurementRisk, assess_measurement, summarise_measurements
from tfunroll.risk.report import Risk, with_rounding
from tfunroll.types import Array, Tensor


@dataclass(frozen=True)
class Solver:
    """From a plane, or one near it, to x and Φx."""

    run: Callable[[Array], Sequence[Tensor]]
    tiling: Tiling
    conserves_light: bool = False
    """Whether what an unsigned type cannot hold below zero is taken from the pixels around."""

    def __call__(self, plane: Array) -> list[Array]:
        return self.tiling.apply(self.run, plane)

    def fill(self, view: Array, plane: Array) -> Array:
        """Write x into `view`, in its type, and return Φx."""

        def stored(piece: Array) -> list[Tensor]:
            image, predicted = self.run(piece)
            if self.conserves_light and view.dtype.kind == "u" and np.min(image) < 0:
                image = non_negative(image)
            return [in_type(np.array(image), view.dtype), predicted]

        return self.tiling.apply(stored, plane, into=view)[1]

    def predict(self, piece: Array) -> Array:
        return np.asarray(self.run(piece)[1])


@dataclass(frozen=True)
class Inversion:
    """How one kind of measurement is restored."""

    solver: Callable[[Array, float], Solver]
    """For a plane and its σ."""
    find_noise: Callable[[Array], WhiteNoise] = equivalent_noise
    measurement_of: Callable[[Array], Array] = distinct_channels
    fallible: bool = False
    """Whether Φ may be wrong, so that an estimated σ is checked against the residual."""

    def restore(
        self, planes: list[Array], views: list[Array], restored: Array, sigma: float | None
    ) -> Result:
        """Fill each view of `restored` from its plane."""
        total_sigma = with_rounding(sigma, restored)
        planes = list(map(self.measurement_of, planes))
        noises, solvers, predictions = [], [], []
        for plane, view in zip(planes, views, strict=True):
            noises.append(self._noise(plane) if total_sigma is None else WhiteNoise(total_sigma))
            solver, predicted = self._fill(view, plane, noises[-1].sigma, sigma is None)
            solvers.append(solver)
            predictions.append(predicted)

        def assess(
            plane: Array, noise: WhiteNoise, solver: Solver, predicted: Array
        ) -> MeasurementRisk:
            found = noise if sigma is None else self._noise(plane)
            return assess_measurement(
                plane, predicted, solver.predict, solver.tiling, found, total_sigma
            )

        def risk() -> Risk:
            return summarise_measurements(list(map(assess, planes, noises, solvers, predictions)))

        return Result(restored, overall_sigma(sigma, tuple(noises)), tuple(noises), risk)

    def _fill(self, view: Array, plane: Array, sigma: float, guessed: bool) -> tuple[Solver, Array]:
        if self.fallible and guessed:
            # The trial on an ordinary picture is most often its result.
            window = richest_window(plane)
            whole, solver = window.shape == plane.shape, self.solver(plane, sigma)
            predicted = solver.fill(view if whole else np.empty(window.shape, "f"), window)
            revised = float(revised_sigma(np.float32(window), predicted, np.float32(sigma)))
            if whole and revised <= np.float32(sigma):
                return solver, predicted
            sigma = revised
        solver = self.solver(plane, sigma)
        return solver, solver.fill(view, plane)

    def _noise(self, plane: Array) -> WhiteNoise:
        return self.find_noise(plane.astype(np.float32))
