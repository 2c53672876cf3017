"""Convolutions whose kernels are stored as matrices."""

from typing import Any

import keras
from keras import ops

from tfunroll.types import Shape, Tensor


class MatrixConvolution(keras.layers.Layer):
    """A zero-padded convolution with a 2-D kernel, as Keras's Muon gives any other to AdamW.

    `gain` is the factor by which the initial weights scale their input.
    """

    def __init__(
        self,
        filters: int,
        size: int,
        stride: int = 1,
        gain: float = 1.0,
        use_bias: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filters = filters
        self.size = size
        self.stride = stride
        self.gain = gain
        self.use_bias = use_bias

    def build(self, features_shape: Shape) -> None:
        assert features_shape[-1] is not None
        self.kernel = self.add_weight(
            name="kernel",
            shape=(self.size**2 * features_shape[-1], self.filters),
            initializer=keras.initializers.VarianceScaling(self.gain**2),
        )
        if self.use_bias:
            self.bias = self.add_weight(name="bias", shape=(self.filters,), initializer="zeros")

    def call(self, features: Tensor) -> Tensor:
        kernel = ops.reshape(self.kernel, (self.size, self.size, -1, self.filters))
        features = ops.conv(features, kernel, self.stride, padding="same")
        return ops.add(features, self.bias) if self.use_bias else features


class ResidualBlock(keras.layers.Layer):
    def __init__(self, width: int, policy: str, use_bias: bool = True) -> None:
        super().__init__(dtype=policy)
        self.inner = MatrixConvolution(width, 3, gain=1.4, use_bias=use_bias, dtype=policy)
        self.outer = MatrixConvolution(width, 3, gain=0.2, dtype=policy)

    def build(self, features_shape: Shape) -> None:
        self.inner.build(features_shape)
        self.outer.build(features_shape)

    def call(self, features: Tensor) -> Tensor:
        return features + self.outer(ops.relu(self.inner(features)))
