"""The unrolled image network."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from tfunroll.layers import GradientStep, LeastSquaresStep, ResidualProx, ShrinkageProx
from tfunroll.models.card import Card
from tfunroll.models.presets import Architecture
from tfunroll.operators import Identity, Operator
from tfunroll.types import Tensor

STEPS = {"gradient": GradientStep, "least_squares": LeastSquaresStep}

OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]).T / np.sqrt([3, 2, 6])
"""Columns of luma and two chromas. They are orthonormal, so white noise stays white."""


@keras.saving.register_keras_serializable(package="tfunroll")
class UnrolledNetwork(keras.Model):
    """x = Φᴴy, then T times x = prox(step(x, y, Φ)).

    Measurements are divided by their noise level on the way in and multiplied on the way out, so
    one model serves every σ and unit: f(cy, cσ) = c·f(y, σ). Three channels are taken as RGB, and
    any other number as independent grey images.

    >>> model = UnrolledNetwork()
    >>> model({"measurement": np.ones((1, 5, 7, 3)), "sigma": np.array([0.1])}).shape
    TensorShape([1, 5, 7, 3])
    """

    def __init__(self, architecture: Architecture | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.architecture = design = architecture or Architecture()
        self.card: Card | None = None
        self.folder: Path | None = None
        shared = design.sharing == "shared"
        self.steps = [STEPS[design.step](initial_alpha=0.9) for _ in range(design.iterations)]
        self.proxes = [
            ShrinkageProx(design.width, design.blocks)
            if design.prox == "shrinkage"
            else ResidualProx(design.width, design.blocks, design.iterations if shared else 1)
            for _ in range(1 if shared else design.iterations)
        ]
        # No weight depends on the input's shape, so the model is usable at once.
        for layer in self.steps + self.proxes:
            layer.build((None, None, None, 3 if design.colour else 1))
        self.built = True

    @property
    def radius(self) -> int:
        """How far one pixel of a denoiser's input reaches into its output."""
        return len(self.steps) * self.proxes[0].radius

    def call(self, inputs: dict[str, Tensor], training: bool = False) -> Tensor:
        """Denoise `measurement`, (batch, height, width, channels), given `sigma`, (batch,)."""
        return self.unroll(inputs["measurement"], inputs["sigma"], training=training)[-1]

    def denoise_unit_noise(self, plane: Tensor) -> Tensor:
        """Denoise one (height, width, channels) plane whose σ is 1."""
        return self.unroll(plane[None], [1.0])[-1][0]

    def unroll(
        self,
        measurement: Tensor,
        sigma: Tensor,
        operator: Operator | None = None,
        training: bool = False,
    ) -> list[Tensor]:
        """The estimate after each iteration, in the measurement's units."""
        operator = operator or Identity()
        measurement = ops.convert_to_tensor(measurement, "float32")
        unit = _resolvable(sigma, measurement) / self.architecture.noise_level
        measurement = measurement / unit

        estimate, memory, estimates = operator.adjoint(measurement), None, []
        for iteration, step in enumerate(self.steps):
            estimate = step(estimate, measurement, operator=operator)
            estimate, memory = self._prox(estimate, memory, iteration, training)
            estimates.append(estimate * unit)
        return estimates

    def _prox(
        self, image: Tensor, memory: Tensor, iteration: int, training: bool
    ) -> tuple[Tensor, Tensor]:
        visit, index = divmod(iteration, len(self.proxes))
        rgb = image.shape[-1] == 3
        apart = image.shape[-1] != 1 and not (rgb and self.architecture.colour)
        if rgb:
            image = ops.matmul(image, OPPONENT.astype("float32"))
        batch, height, width, channels = ops.shape(image)
        if apart:
            image = ops.reshape(ops.transpose(image, (0, 3, 1, 2)), (-1, height, width, 1))
        image, memory = self.proxes[index](image, memory, iteration=visit, training=training)
        if apart:
            image = ops.reshape(image, (batch, channels, height, width))
            image = ops.transpose(image, (0, 2, 3, 1))
        if rgb:
            image = ops.matmul(image, OPPONENT.T.astype("float32"))
        return image, memory

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "architecture": asdict(self.architecture)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(Architecture(**config["architecture"]), name=config["name"])


def _resolvable(sigma: Tensor, measurement: Tensor) -> Tensor:
    """σ for broadcasting, raised to the rounding of the measurement so that dividing is safe."""
    peak = ops.max(ops.abs(measurement), axis=(1, 2, 3), keepdims=True)
    sigma = ops.reshape(ops.cast(sigma, "float32"), (-1, 1, 1, 1))
    return ops.maximum(sigma, ops.stop_gradient(1e-7 * peak) + 1e-30)
