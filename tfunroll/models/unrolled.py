"""The unrolled image network."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from tfunroll.layers import (
    AnnealedStep,
    DealiasingProx,
    GradientStep,
    LeastSquaresStep,
    ResidualProx,
    RobustStep,
    ShrinkageProx,
    UNetProx,
)
from tfunroll.layers.consistency import ConsistencyStep
from tfunroll.layers.levels import BANDS, OPPONENT, Levels
from tfunroll.models.card import Card
from tfunroll.models.presets import FAINTEST_NOISE, Architecture
from tfunroll.operators import Identity, Operator
from tfunroll.types import Tensor

Prox = Callable[..., tuple[Tensor, Tensor]]


@keras.saving.register_keras_serializable(package="tfunroll")
class UnrolledNetwork(keras.Model):
    """x = Φᴴy, then T times x = prox(step(x, y, Φ)).

    Measurements are divided by their noise level on the way in and multiplied on the way out, so
    one model serves every σ and unit: f(cy, cσ) = c·f(y, σ). Three channels are taken as RGB, and
    any other number as independent grey images, unless the network is `complex_valued`.

    >>> model = UnrolledNetwork()
    >>> model({"measurement": np.ones((1, 5, 7, 3)), "sigma": np.array([0.1])}).shape
    TensorShape([1, 5, 7, 3])
    """

    def __init__(self, architecture: Architecture | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.architecture = design = architecture or Architecture()
        self.card: Card | None = None
        self.folder: Path | None = None
        self.steps = [_step(design, iteration) for iteration in range(design.iterations)]
        count = 1 if design.sharing == "shared" else design.iterations
        self.proxes = [_block(design, design.iterations // count) for _ in range(count)]
        channels = 2 if design.complex_valued else 3 if design.colour else 1
        # No weight depends on the input's shape, so the model is usable at once.
        for layer in self.steps + self.proxes:
            layer.build((None, None, None, channels))
        self.built = True

    @property
    def radius(self) -> int:
        """How far one pixel of a denoiser's input reaches into its output."""
        return len(self.steps) * self.proxes[0].radius

    def call(
        self, inputs: dict[str, Tensor], training: bool = False, *, operator: Operator | None = None
    ) -> Tensor:
        """The last estimate of `unroll`, for `measurement`, `sigma` and optionally `contrast`."""
        measurement, sigma = inputs["measurement"], inputs["sigma"]
        return self.unroll(measurement, sigma, operator, inputs.get("contrast"), training)[-1]

    def unroll(
        self,
        measurement: Tensor,
        sigma: Tensor,
        operator: Operator | None = None,
        contrast: Tensor = None,
        training: bool = False,
        proxes: Sequence[Prox] | None = None,
        iterations: int | None = None,
        levels: Levels | None = None,
    ) -> list[Tensor]:
        """The estimate after each iteration. Without an operator, this denoises.

        `sigma` and `contrast` have one value per image. The contrast is `contrast_of` the first
        estimate; give it for a patch or a tile, so that it is that of the whole picture.
        `proxes` are compiled stand-ins for the network's own, and `iterations` stops it early.
        `levels` describe noise that is not white; only a shrinkage block makes use of them.
        """
        measurement = ops.convert_to_tensor(measurement, "float32")
        estimate = operator.start(measurement) if operator else measurement
        sigma = _resolvable(sigma, estimate)
        contrast = _per_image(contrast_of(estimate) if contrast is None else contrast)
        if operator:
            sigma = ops.maximum(sigma, FAINTEST_NOISE * contrast)
        unit = sigma / self.architecture.noise_level
        measurement = measurement / _per_image(unit, len(measurement.shape))
        estimate, contrast, memory, estimates = estimate / unit, contrast / sigma, None, []

        levels = levels if self.architecture.prox == "shrinkage" else None
        blocks: Sequence[Any] = proxes or self.proxes
        for iteration, step in enumerate(self.steps[:iterations]):
            visit, index = divmod(iteration, len(blocks))
            prox = partial(blocks[index], iteration=visit, training=training)
            stepped, memory = step.advance(
                estimate, measurement, operator or Identity(), contrast, memory
            )
            level = step.level(contrast)
            estimate, memory = self._prox(
                prox, stepped / level, memory, (stepped - estimate) / level, levels
            )
            estimate = estimate * level
            estimates.append(estimate * unit)
        return estimates

    def _prox(
        self, prox: Prox, image: Tensor, memory: Tensor, change: Tensor, levels: Levels | None
    ) -> tuple[Tensor, Tensor]:
        """`prox` on luma and chroma, together or as separate grey images."""
        if self.architecture.complex_valued:
            return prox(image, memory, change)
        batch, height, width, channels = ops.shape(image)
        rgb = channels == 3
        apart = channels != 1 and not (rgb and self.architecture.colour)

        def separated(values: Tensor) -> Tensor:
            return ops.reshape(ops.transpose(values, (0, 3, 1, 2)), (-1, height, width, 1))

        def planes(values: Tensor) -> Tensor:
            values = ops.matmul(values, OPPONENT) if rgb else values
            return separated(values) if apart else values

        if levels is not None and apart:
            spectra = ops.reshape(levels.spectrum, (-1, 1, BANDS, BANDS))
            compression = ops.repeat(levels.compression, channels)
            levels = Levels(separated(levels.variance), spectra, compression)
        prox = prox if levels is None else partial(prox, levels=levels)
        image, memory = prox(planes(image), memory, planes(change))
        if apart:
            image = ops.reshape(image, (batch, channels, height, width))
            image = ops.transpose(image, (0, 2, 3, 1))
        if rgb:
            image = ops.matmul(image, OPPONENT.T)
        return image, memory

    def inherit(self, parent: "UnrolledNetwork") -> None:
        """Take all that fits of the weights of a network with the same kind of proximal block."""
        if parent.architecture == self.architecture:
            self.set_weights(parent.get_weights())
            return
        for index, prox in enumerate(self.proxes):
            source = parent.proxes[index * len(parent.proxes) // len(self.proxes)]
            if isinstance(prox, ShrinkageProx):
                prox.inherit(source)
                continue
            for ours, theirs in zip(prox.trainable_weights, source.trainable_weights, strict=True):
                ours.assign(theirs.value)
        if isinstance(self.steps[0], type(parent.steps[0])):
            # The same schedule, spread over another number of iterations.
            last = len(parent.steps) - 1
            for step, place in zip(self.steps, np.linspace(0, last, len(self.steps)), strict=True):
                around = (parent.steps[at].get_weights() for at in (int(place), math.ceil(place)))
                # A robust step has an annealed one's weights first.
                for weight, a, b in zip(step.weights, *around, strict=False):
                    weight.assign(a + place % 1 * (b - a))

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "architecture": asdict(self.architecture)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(Architecture(**config["architecture"]), name=config["name"])


def contrast_of(images: Tensor) -> Tensor:
    """(batch,): each image's standard deviation about the means of its channels."""
    variance = ops.mean(ops.var(images, axis=(1, 2)), axis=-1)
    return ops.stop_gradient(ops.sqrt(variance))


def _block(design: Architecture, visits: int) -> keras.Layer:
    if design.prox == "shrinkage":
        guided = design.step in ("annealed", "robust")
        return ShrinkageProx(design.width, design.blocks, guided, design.real_noise)
    if design.prox == "residual":
        return ResidualProx(design.width, design.blocks, visits)
    return (UNetProx if design.prox == "unet" else DealiasingProx)(design.width, design.blocks)


def _step(design: Architecture, iteration: int) -> ConsistencyStep:
    stage = iteration / max(design.iterations - 1, 1)
    if design.step == "robust":
        return RobustStep(stage, design.width)
    if design.step == "annealed":
        return AnnealedStep(stage)
    return (GradientStep if design.step == "gradient" else LeastSquaresStep)(initial_alpha=0.9)


def _per_image(values: Tensor, rank: int = 4) -> Tensor:
    return ops.reshape(ops.cast(values, "float32"), (-1, *[1] * (rank - 1)))


def _resolvable(sigma: Tensor, images: Tensor) -> Tensor:
    """σ for broadcasting, raised to the rounding of the images so that dividing is safe."""
    peak = ops.max(ops.abs(images), axis=(1, 2, 3), keepdims=True)
    return ops.maximum(_per_image(sigma), ops.stop_gradient(1e-7 * peak) + 1e-30)
