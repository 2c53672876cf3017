"""Layers for volumes, (batch, depth, height, width, channels). None strides across planes."""

import keras
from keras import ops

from tfunroll.layers.convolution import MatrixConvolution
from tfunroll.layers.precision import hidden_policy
from tfunroll.types import Tensor


class PlaneConvolution(MatrixConvolution):
    """The same convolution within each plane. It is built at once, for so many `channels`."""

    def __init__(
        self, channels: int, filters: int, size: int = 1, stride: int = 1, gain: float = 1.0
    ) -> None:
        super().__init__(filters, size, stride, gain, use_bias=size == 1, dtype=hidden_policy())
        self.build((None, None, None, None, channels))

    def call(self, features: Tensor) -> Tensor:
        return unfolded(super().call(folded(features)), like=features)


class GatedBlock(keras.layers.Layer):
    """A residual block that sees 3x3 pixels of its own plane, and of those `step` away.

    Its gates multiply, as whether a neighbour should count depends on how alike it is.
    """

    def __init__(self, width: int, step: int = 1) -> None:
        super().__init__(dtype=hidden_policy())
        self.step = step
        self.within = PlaneConvolution(width, width, 3)
        self.across = PlaneConvolution(3 * width, 2 * width, gain=1.4)
        self.outer = PlaneConvolution(width, width, gain=0.4)
        self.built = True

    def call(self, features: Tensor) -> Tensor:
        planes = neighbours(self.within(features), (-self.step, 0, self.step))
        values, gates = ops.split(self.across(ops.concatenate(planes, -1)), 2, -1)
        return features + self.outer(values * ops.sigmoid(2 * gates))


class VolumeLevels(keras.layers.Layer):
    """Gated blocks on `width` features, and on twice as many at half of their resolution."""

    REACH = 5
    """In planes."""

    def __init__(self, width: int) -> None:
        super().__init__(dtype=hidden_policy())
        self.first, self.last = GatedBlock(width), GatedBlock(width)
        self.down = PlaneConvolution(width, 2 * width, 2, stride=2)
        self.middle = [GatedBlock(2 * width, step) for step in (2, 1)]
        self.up = PlaneConvolution(2 * width, 4 * width, gain=0.5)
        self.built = True

    def call(self, features: Tensor) -> Tensor:
        shallow = self.first(features)
        deep = self.down(shallow)
        for block in self.middle:
            deep = block(deep)
        return self.last(shallow + as_voxels(self.up(deep)))


def folded(volumes: Tensor) -> Tensor:
    return ops.reshape(volumes, (-1, *ops.shape(volumes)[2:]))


def unfolded(planes: Tensor, like: Tensor) -> Tensor:
    return ops.reshape(planes, (*ops.shape(like)[:2], *ops.shape(planes)[1:]))


def as_cells(volumes: Tensor) -> Tensor:
    """From (batch, depth, height, width) to the four values of each 2x2 pixels."""
    return unfolded(ops.space_to_depth(folded(volumes[..., None]), 2), like=volumes)


def as_voxels(cells: Tensor) -> Tensor:
    return unfolded(ops.depth_to_space(folded(cells), 2), like=cells)


def plane_mean(volumes: Tensor, size: int = 3) -> Tensor:
    """Over the channels, and a square in each plane."""
    means = ops.mean(volumes, axis=-1, keepdims=True)
    return unfolded(ops.average_pool(folded(means), size, 1, "same"), like=volumes)


def neighbours(volumes: Tensor, offsets: tuple[int, ...]) -> list[Tensor]:
    """For each offset, the plane that far from each one, or zero beyond the ends."""
    reach, depth = max(map(abs, offsets)), ops.shape(volumes)[1]
    padded = ops.pad(volumes, [(0, 0), (reach, reach), (0, 0), (0, 0), (0, 0)])
    return [padded[:, reach + at : reach + at + depth] if at else volumes for at in offsets]
