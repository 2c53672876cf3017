"""The proximal block of Mardani et al."""

from typing import Any

import keras
import numpy as np
from keras import ops

from tfunroll.layers.precision import hidden_policy
from tfunroll.types import Shape, Tensor


@keras.saving.register_keras_serializable(package="tfunroll")
class ResidualProx(keras.layers.Layer):
    """A 3x3 convolution, residual blocks of two (3x3, batch norm, ReLU) stages, and a 1x1 back.

    From Mardani et al., "Degrees of Freedom Analysis of Unrolled Neural Networks". Iterations see
    differently distributed inputs, so a block that serves several keeps statistics for each.
    """

    def __init__(
        self, width: int = 128, blocks: int = 2, iterations: int = 1, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.width = width
        self.blocks = blocks
        self.iterations = iterations
        # Only the branches take it: the path that carries the image needs all its bits.
        self.policy = hidden_policy()

    @property
    def radius(self) -> int:
        """How far one input pixel reaches into the output."""
        return 1 + 2 * self.blocks

    def build(self, image_shape: Shape) -> None:
        self.lift = keras.layers.Conv2D(self.width, 3, padding="same")
        self.stages = [
            _Stage(self.width, self.iterations, self.policy) for _ in range(2 * self.blocks)
        ]
        self.project = keras.layers.Conv2D(image_shape[-1], 1)
        self.lift.build(image_shape)
        for layer in [*self.stages, self.project]:
            layer.build((*image_shape[:-1], self.width))
        self._start_near_identity()

    def _start_near_identity(self) -> None:
        """The block has no path around it, and a short run would be spent learning one."""
        filters = ops.convert_to_numpy(self.lift.kernel).reshape(-1, self.width)
        channels = len(filters) // 9
        centre = np.eye(len(filters))[:, 4 * channels : 5 * channels]
        ridge = 1e-2 * np.sum(filters**2) / len(filters) * np.eye(len(filters))
        inverse = filters.T @ np.linalg.solve(filters @ filters.T + ridge, centre)
        self.project.kernel.assign(inverse[None, None])
        for last in self.stages[1::2]:
            last.gain.assign(np.full(self.width, 0.02))

    def call(
        self,
        image: Tensor,
        memory: Tensor = None,
        change: Tensor = None,
        iteration: int = 0,
        training: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """The new estimate and the last features. It uses neither `memory` nor `change`."""
        features = self.lift(image)
        for first, second in zip(self.stages[::2], self.stages[1::2], strict=True):
            branch = first(features, iteration=iteration, training=training)
            features = features + second(branch, iteration=iteration, training=training)
        return self.project(features), features

    def get_config(self) -> dict[str, Any]:
        settings = {"width": self.width, "blocks": self.blocks, "iterations": self.iterations}
        return super().get_config() | settings


class _Stage(keras.layers.Layer):
    """Convolution, normalisation and ReLU: shared weights, with statistics for each iteration."""

    def __init__(self, width: int, iterations: int, policy: str) -> None:
        super().__init__()
        self.convolution = keras.layers.Conv2D(
            width, 3, padding="same", use_bias=False, dtype=policy
        )
        # The other backends refuse this, and need no help to see the whole batch.
        synchronized = keras.backend.backend() == "tensorflow"
        self.statistics = [
            keras.layers.BatchNormalization(
                momentum=0.9, center=False, scale=False, synchronized=synchronized
            )
            for _ in range(iterations)
        ]

    def build(self, features_shape: Shape) -> None:
        for layer in [self.convolution, *self.statistics]:
            layer.build(features_shape)
        self.gain = self.add_weight(name="gain", shape=features_shape[-1:], initializer="ones")
        self.bias = self.add_weight(name="bias", shape=features_shape[-1:], initializer="zeros")

    def call(self, features: Tensor, iteration: int, training: bool = False) -> Tensor:
        convolved = ops.cast(self.convolution(features), self.compute_dtype)
        normalised = self.statistics[iteration](convolved, training=training)
        return ops.relu(normalised * self.gain + self.bias)
