"""The proximal block of the fast preset."""

from typing import Any

import keras
from keras import ops

from tfunroll.layers.convolution import MatrixConvolution
from tfunroll.layers.filter_bank import FilterBank, mirror
from tfunroll.layers.precision import hidden_policy
from tfunroll.types import Shape, Tensor

GRID = 4
"""The coarsest stride. Shifting the input by a multiple of it shifts the output alike."""


@keras.saving.register_keras_serializable(package="tfunroll")
class ShrinkageProx(keras.layers.Layer):
    """x = s − Σ Aᵀ(g ⊙ As): learned shrinkage, steered by a recurrent residual network.

    Each channel of s, whose noise has unit variance, passes through a fine and a coarse filter
    bank A. A two-level residual network reads the log energies of all responses, and its own
    features from the iteration before, and predicts the share g of each response that is noise.
    It never has to learn to carry the image, which is why it trains in a minute.

    The block takes any size, and fewer channels than it was built for: luma without chroma.
    Adding a constant to s adds it to x.
    """

    def __init__(self, width: int = 32, blocks: int = 1, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.width = width
        self.blocks = blocks

    @property
    def radius(self) -> int:
        """How far one input pixel reaches into the output."""
        return 20 + 8 * self.blocks

    def build(self, image_shape: Shape) -> None:
        channels, narrow, wide = image_shape[-1], self.width, 2 * self.width
        assert channels is not None
        policy = hidden_policy()
        self.fine = [FilterBank(8, 2, 64, narrow, policy) for _ in range(channels)]
        self.coarse = [FilterBank(16, GRID, 32, wide, policy) for _ in range(channels)]
        self.first = _ResidualBlock(narrow, policy)
        self.down = MatrixConvolution(wide, 2, stride=2, dtype=policy)
        self.middle = [_ResidualBlock(wide, policy) for _ in range(self.blocks)]
        self.up = MatrixConvolution(4 * narrow, 1, gain=0.3, dtype=policy)
        self.last = _ResidualBlock(narrow, policy)
        for bank in self.fine + self.coarse:
            bank.build((None, None, None, 1))
        layer: keras.Layer
        for layer in (self.first, self.down, self.last):
            layer.build((None, None, None, narrow))
        for layer in (*self.middle, self.up):
            layer.build((None, None, None, wide))

    def call(
        self, image: Tensor, memory: Tensor = None, iteration: int = 0
    ) -> tuple[Tensor, Tensor]:
        """The new estimate, and the features to pass as `memory` to the next iteration."""
        _, height, width, channels = ops.shape(image)
        planes = ops.split(mirror(image, (0, -height % GRID), (0, -width % GRID)), channels, -1)
        fine = [(bank, *bank(plane)) for bank, plane in zip(self.fine, planes, strict=False)]
        coarse = [(bank, *bank(plane)) for bank, plane in zip(self.coarse, planes, strict=False)]

        shallow = self.first(_read(fine, onto=memory))
        deep = _read(coarse, onto=self.down(shallow))
        for block in self.middle:
            deep = block(deep)
        shallow = self.last(shallow + ops.depth_to_space(self.up(deep), 2))

        noise = _noise(fine, shallow) + _noise(coarse, deep)
        return image - noise[:, :height, :width], shallow

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"width": self.width, "blocks": self.blocks}


# For each channel: its bank, the responses and their energies.
_Analysis = list[tuple[Any, ...]]


def _read(analysis: _Analysis, onto: Tensor) -> Tensor:
    for bank, _, energies in analysis:
        onto = bank.encode(energies) if onto is None else onto + bank.encode(energies)
    return onto


def _noise(analysis: _Analysis, features: Tensor) -> Tensor:
    planes = [bank.noise(responses, energies, features) for bank, responses, energies in analysis]
    return ops.concatenate(planes, axis=-1)


class _ResidualBlock(keras.layers.Layer):
    def __init__(self, width: int, policy: str) -> None:
        super().__init__(dtype=policy)
        self.inner = MatrixConvolution(width, 3, gain=1.4, use_bias=True, dtype=policy)
        self.outer = MatrixConvolution(width, 3, gain=0.2, dtype=policy)

    def build(self, features_shape: Shape) -> None:
        self.inner.build(features_shape)
        self.outer.build(features_shape)

    def call(self, features: Tensor) -> Tensor:
        return features + self.outer(ops.relu(self.inner(features)))
