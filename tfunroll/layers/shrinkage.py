"""The proximal block of the fast preset."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from tfunroll.layers.convolution import MatrixConvolution, ResidualBlock
from tfunroll.layers.filter_bank import FilterBank, mirror
from tfunroll.layers.guide import Guide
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
    Adding a constant to s adds it to x. A `guided` block has a `Guide` for each fine bank.
    """

    def __init__(
        self, width: int = 32, blocks: int = 1, guided: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self.width = width
        self.blocks = blocks
        self.guided = guided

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
        self.first = ResidualBlock(narrow, policy)
        self.down = MatrixConvolution(wide, 2, stride=2, dtype=policy)
        self.middle = [ResidualBlock(wide, policy) for _ in range(self.blocks)]
        self.up = MatrixConvolution(4 * narrow, 1, gain=0.3, dtype=policy)
        self.last = ResidualBlock(narrow, policy)
        self.guides = [Guide(8, 64, narrow, policy) for _ in range(channels * self.guided)]
        for guide in self.guides:
            guide.build((None, None, None, 64))
        for bank in self.fine + self.coarse:
            bank.build((None, None, None, 1))
        layer: keras.Layer
        for layer in (self.first, self.down, self.last):
            layer.build((None, None, None, narrow))
        for layer in (*self.middle, self.up):
            layer.build((None, None, None, wide))

    def call(
        self, image: Tensor, memory: Tensor = None, change: Tensor = None, iteration: int = 0
    ) -> tuple[Tensor, Tensor]:
        """The new estimate, and the features to pass as `memory` to the next iteration.

        `change` is what the consistency step added to the last estimate to give `image`.
        """
        fine, coarse = _analyse(self.fine, image), _analyse(self.coarse, image)
        changes = _analyse(self.fine, change) if self.guided else []
        shallow = _read(self.guides, changes, onto=memory)
        shallow = self.first(_read(self.fine, fine, onto=shallow))
        deep = _read(self.coarse, coarse, onto=self.down(shallow))
        for block in self.middle:
            deep = block(deep)
        shallow = self.last(shallow + ops.depth_to_space(self.up(deep), 2))

        planes = []
        for channel, (responses, energies) in enumerate(fine):
            bank = self.fine[channel]
            noise, filters = bank.share(energies, shallow) * responses, bank.transform
            if self.guided:
                noise += self.guides[channel](changes[channel][0], shallow)
                filters = filters + self.guides[channel].refinement
            coarse_noise = self.coarse[channel].noise(*coarse[channel], deep)
            planes.append(bank.synthesise(noise, filters) + coarse_noise)
        _, height, width, _ = ops.shape(image)
        return image - ops.concatenate(planes, axis=-1)[:, :height, :width], shallow

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "width": self.width,
            "blocks": self.blocks,
            "guided": self.guided,
        }


_Analysis = list[tuple[Tensor, Tensor]]
"""For each channel, a bank's responses and their energies."""


def _analyse(banks: list[FilterBank], image: Tensor) -> _Analysis:
    _, height, width, channels = ops.shape(image)
    planes = ops.split(mirror(image, (0, -height % GRID), (0, -width % GRID)), channels, -1)
    return [bank(plane) for bank, plane in zip(banks, planes, strict=False)]


def _read(readers: Sequence[FilterBank | Guide], analysis: _Analysis, onto: Tensor) -> Tensor:
    for reader, (_, energies) in zip(readers, analysis, strict=False):
        onto = reader.encode(energies) if onto is None else onto + reader.encode(energies)
    return onto
