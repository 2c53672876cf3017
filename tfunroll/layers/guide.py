"""What a filter bank needs besides shrinkage when an operator stands between it and the image."""

from typing import Any

import keras
from keras import ops

from tfunroll.layers.convolution import MatrixConvolution
from tfunroll.types import Shape, Tensor


class Guide(keras.layers.Layer):
    """Uses the responses to what the consistency step changed. It starts with no effect.

    Inverting Φ colours the noise, and those responses show its colour in each place, whatever Φ
    is. A gate adds or takes back part of the change. And filters of its own put the image together
    again, since shrinking alone would never add the detail that Φ removed.
    """

    def __init__(self, size: int, filters: int, width: int, policy: str, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.size = size
        self.encode = MatrixConvolution(width, 1, gain=1e-3, dtype=policy)
        self.gate = MatrixConvolution(filters, 1, gain=1e-3, use_bias=True, dtype=policy)

    def build(self, responses_shape: Shape) -> None:
        self.refinement = self.add_weight(
            name="refinement",
            shape=(self.size, self.size, 1, self.gate.filters),
            initializer="zeros",
        )
        self.encode.build(responses_shape)
        self.gate.build((None, None, None, self.encode.filters))

    def call(self, responses: Tensor, features: Tensor) -> Tensor:
        """The part of the change that is noise, as coefficients."""
        return ops.cast(self.gate(features), responses.dtype) * responses / 4
