"""The proximal block of the fast preset."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from tfunroll.layers.convolution import MatrixConvolution, ResidualBlock
from tfunroll.layers.filter_bank import FilterBank, Guide, mirror
from tfunroll.layers.levels import BANDS, Levels, window_variances
from tfunroll.layers.precision import hidden_policy
from tfunroll.types import Shape, Tensor

GRID = 8
"""The coarsest stride. Shifting the input by a multiple of it shifts the output alike."""


@keras.saving.register_keras_serializable(package="tfunroll")
class ShrinkageProx(keras.layers.Layer):
    """x = s − Σ Aᵀ(g ⊙ As): learned shrinkage, steered by a recurrent residual network.

    Each channel of s passes through a fine and a coarse filter bank A. A two-level residual
    network reads the log energies of all responses, each in units of its own noise, and its own
    features from the iteration before, and predicts the share g of each response that is noise.
    It never has to learn to carry the image, which is why it trains in a minute.

    The block takes any size, and fewer channels than it was built for: luma without chroma.
    Adding a constant to s adds it to x. A `guided` block has a `Guide` for each fine bank. A block
    for `real_noise` is also told the noise's spectrum, and has a third bank for blotches.
    """

    def __init__(
        self,
        width: int = 32,
        blocks: int = 1,
        guided: bool = False,
        real_noise: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self.width = width
        self.blocks = blocks
        self.guided = guided
        self.real_noise = real_noise

    @property
    def radius(self) -> int:
        """How far one input pixel reaches into the output."""
        return (36 if self.real_noise else 20) + 8 * self.blocks

    def build(self, image_shape: Shape) -> None:
        channels, narrow, wide = image_shape[-1], self.width, 2 * self.width
        assert channels is not None
        policy = hidden_policy()
        self.fine = [FilterBank(8, 2, 64, narrow, policy) for _ in range(channels)]
        self.coarse = [FilterBank(16, 4, 32, wide, policy) for _ in range(channels)]
        self.first = ResidualBlock(narrow, policy)
        self.down = MatrixConvolution(wide, 2, stride=2, dtype=policy)
        self.middle = [ResidualBlock(wide, policy) for _ in range(self.blocks)]
        self.up = MatrixConvolution(4 * narrow, 1, gain=0.3, dtype=policy)
        self.last = ResidualBlock(narrow, policy)
        self.guides = [Guide(8, 64, narrow, policy) for _ in range(channels * self.guided)]
        for guide in self.guides:
            guide.build((None, None, None, 64))
        extras = range(channels * self.real_noise)
        self.broad = [FilterBank(32, GRID, 16, wide, policy) for _ in extras]
        self.briefings = [MatrixConvolution(narrow, 1, gain=0.02, dtype=policy) for _ in extras]
        for briefing in self.briefings:
            briefing.build((None, None, None, BANDS**2 + 1))
        for bank in self.fine + self.coarse + self.broad:
            bank.build((None, None, None, 1))
        for bank in self.broad:
            bank.decode.bias.assign(ops.full((bank.filters,), -3.0))
        layer: keras.Layer
        for layer in (self.first, self.down, self.last):
            layer.build((None, None, None, narrow))
        for layer in (*self.middle, self.up):
            layer.build((None, None, None, wide))

    def call(
        self,
        image: Tensor,
        memory: Tensor = None,
        change: Tensor = None,
        iteration: int = 0,
        levels: Levels | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The new estimate, and the features to pass as `memory` to the next iteration.

        `change` is what the consistency step added to the last estimate to give `image`. Without
        `levels`, the noise is white with σ = 1.
        """
        scales = [banks for banks in (self.fine, self.coarse, self.broad) if banks]
        fine, coarse, *broad = self._analyse(scales, image, levels)
        changes = self._analyse(scales[:1], change)[0] if self.guided else []
        shallow = _read(self.guides, changes, onto=memory)
        if levels is not None:
            shallow = self._brief(levels, onto=shallow)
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
            planes.append(bank.synthesise(noise, filters))
        removed = self.fine[0].averaged(planes)
        planes = [bank.noise(seen, deep) for bank, seen in zip(self.coarse, coarse, strict=False)]
        removed += self.coarse[0].averaged(planes)
        if broad:
            context, pairs = ops.average_pool(deep, 2, 2), zip(self.broad, *broad, strict=False)
            planes = [bank.noise(seen, context + bank.encode(seen[1])) for bank, seen in pairs]
            removed += self.broad[0].averaged(planes)
        _, height, width, _ = ops.shape(image)
        return image - removed[:, :height, :width], shallow

    def inherit(self, parent: "ShrinkageProx") -> None:
        """Take the parts that both have. The others start with next to no effect."""
        for name, layers in self._parts().items():
            for ours, theirs in zip(layers, parent._parts()[name], strict=False):
                ours.set_weights(theirs.get_weights())

    def _parts(self) -> dict[str, Sequence[keras.Layer]]:
        names = "fine", "coarse", "broad", "guides", "briefings", "middle"
        core = [self.first, self.down, self.up, self.last]
        return {name: getattr(self, name) for name in names} | {"core": core}

    def _analyse(
        self, scales: list[list[FilterBank]], image: Tensor, levels: Levels | None = None
    ) -> list["_Analysis"]:
        """What the channels and scales share is done once, which keeps the graph quick to load."""
        _, height, width, channels = ops.shape(image)
        grid, widest = GRID if self.real_noise else GRID // 2, scales[-1][0].margin
        to_grid = (0, -height % grid), (0, -width % grid)
        padded = mirror(mirror(image, *to_grid), (widest, widest), (widest, widest))
        variance = None if levels is None else mirror(levels.variance, *to_grid)
        analyses = []
        for banks in scales:
            inner = slice(widest - banks[0].margin, banks[0].margin - widest or None)
            inputs = [ops.split(padded[:, inner, inner], channels, -1)]
            if levels is not None:
                precision = ops.rsqrt(window_variances(variance, banks[0].stride))
                inputs += (
                    ops.split(precision, channels, -1),
                    ops.unstack(levels.spectrum, channels, 1),
                )
            analyses.append([bank(*each) for bank, *each in zip(banks, *inputs, strict=False)])
        return analyses

    def _brief(self, levels: Levels, onto: Tensor) -> Tensor:
        """Energies in units of the noise do not show its colour, which shapes what to expect."""
        spectra = ops.unstack(ops.log(levels.spectrum) / 2, levels.variance.shape[-1], axis=1)
        for briefing, spectrum in zip(self.briefings, spectra, strict=False):
            facts = [ops.reshape(spectrum, (-1, BANDS**2)), 8 * levels.compression[:, None]]
            bias = briefing(ops.concatenate(facts, axis=-1)[:, None, None])
            onto = bias if onto is None else onto + bias
        return onto

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "width": self.width,
            "blocks": self.blocks,
            "guided": self.guided,
            "real_noise": self.real_noise,
        }


_Analysis = list[tuple[Tensor, Tensor]]
"""For each channel, a bank's responses and their energies."""


def _read(readers: Sequence[FilterBank | Guide], analysis: _Analysis, onto: Tensor) -> Tensor:
    for reader, (_, energies) in zip(readers, analysis, strict=False):
        onto = reader.encode(energies) if onto is None else onto + reader.encode(energies)
    return onto
