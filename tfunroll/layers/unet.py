"""The two-level residual network inside every fast block, and the block that is nothing else."""

from typing import Any

import keras
import numpy as np
from keras import ops

from tfunroll.layers.convolution import MatrixConvolution, ResidualBlock
from tfunroll.layers.filter_bank import mirror
from tfunroll.layers.precision import hidden_policy
from tfunroll.types import Shape, Tensor

GRID = 4
MEMORY_SHARE = 0.7
_CELL_MEAN = np.kron(np.full((4, 4), 1 / 4), np.eye(3)).astype("float32")


class TwoLevels(keras.layers.Layer):
    """Residual blocks on `width` features at half resolution, and on twice as many at a quarter."""

    def __init__(self, width: int = 32, blocks: int = 1, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.width = width
        self.blocks = blocks

    def build_levels(self, use_bias: bool = True) -> None:
        narrow, wide, policy = self.width, 2 * self.width, hidden_policy()
        self.first = ResidualBlock(narrow, policy, use_bias)
        self.down = MatrixConvolution(wide, 2, stride=2, dtype=policy)
        self.middle = [ResidualBlock(wide, policy, use_bias) for _ in range(self.blocks)]
        self.up = MatrixConvolution(4 * narrow, 1, gain=0.3, dtype=policy)
        self.last = ResidualBlock(narrow, policy, use_bias)
        layer: keras.Layer
        for layer in (self.first, self.down, self.last):
            layer.build((None, None, None, narrow))
        for layer in (*self.middle, self.up):
            layer.build((None, None, None, wide))

    def features(self, lifted: Tensor, memory: Tensor) -> Tensor:
        shallow = self.first(lifted if memory is None else lifted + MEMORY_SHARE * memory)
        deep = self.down(shallow)
        for block in self.middle:
            deep = block(deep)
        return self.last(shallow + ops.depth_to_space(self.up(deep), 2))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"width": self.width, "blocks": self.blocks}


@keras.saving.register_keras_serializable(package="tfunroll")
class UNetProx(TwoLevels):
    """x = s + a recurrent U-Net of s's detail and of what the consistency step changed.

    It needs far longer training than shrinkage does, and then does more in less time, as nearly
    all of its work is wide convolutions. It takes luma alone too. Adding a constant to s adds it
    to x.
    """

    @property
    def radius(self) -> int:
        """How far one input pixel reaches into the output."""
        return 18 + 8 * self.blocks

    def build(self, image_shape: Shape) -> None:
        self.lift = MatrixConvolution(self.width, 3, gain=0.7, dtype=hidden_policy())
        self.build_levels()
        self.project = MatrixConvolution(12, 3, gain=0.1, dtype=hidden_policy())
        self.lift.build((None, None, None, 24))
        self.project.build((None, None, None, self.width))

    def call(
        self, image: Tensor, memory: Tensor = None, change: Tensor = None, iteration: int = 0
    ) -> tuple[Tensor, Tensor]:
        """The new estimate, and the features to pass as `memory` to the next iteration."""
        cells, changes = ops.split(as_cells(image, change), 2, -1)
        # In float32: bfloat16 would round bright pixels by as much as their noise.
        detail = cells - ops.average_pool(ops.matmul(cells, _CELL_MEAN), 3, 1, "same")
        lifted = self.lift(ops.concatenate([detail, changes], axis=-1))
        features = self.features(lifted, memory)
        return image + as_pixels(self.project(features), like=image), features


def as_cells(*images: Tensor) -> Tensor:
    """The 12 values of each 2x2 pixels, image after image. Missing channels are zero.

    They are brought to the network's grid together, since that is slow to trace.
    """
    _, height, width, channels = ops.shape(images[0])
    padded = mirror(ops.concatenate(images, axis=-1), (0, -height % GRID), (0, -width % GRID))
    places = np.arange(12 * len(images)).reshape(-1, 4, 3)[..., :channels].swapaxes(0, 1)
    order = np.eye(12 * len(images), dtype="float32")[places.ravel()]
    return ops.matmul(ops.space_to_depth(padded, 2), order)


def as_pixels(cells: Tensor, like: Tensor) -> Tensor:
    """The inverse of `as_cells`."""
    _, height, width, channels = ops.shape(like)
    cells = ops.cast(cells if channels == 3 else cells[..., ::3], "float32")
    return ops.depth_to_space(cells, 2)[:, :height, :width]
