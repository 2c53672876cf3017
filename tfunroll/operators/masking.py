"""Missing pixels, the operator of inpainting."""

from keras import ops

from tfunroll.operators.base import Operator
from tfunroll.types import Tensor

LEVELS = 6
COARSER_WEIGHT = 0.05


class Masking(Operator):
    """Keeps the pixels where `known`, of (batch, height, width, 1), is 1."""

    fallibility = 1.0

    def __init__(self, known: Tensor) -> None:
        self.known = ops.cast(known, "float32")

    def forward(self, image: Tensor) -> Tensor:
        return image * self.known

    def adjoint(self, measurement: Tensor) -> Tensor:
        return measurement * self.known

    def overlaid(self, measurement: Tensor) -> Tensor:
        return measurement * self.known

    def start(self, measurement: Tensor) -> Tensor:
        """Each gap takes the mean of the nearest known pixels, found on a pyramid."""
        pyramid = [(measurement * self.known, self.known)]
        for _ in range(LEVELS):
            values, weights = (ops.average_pool(x, 2, 2, "same") for x in pyramid[-1])
            pyramid.append((values, weights))
        total, coverage = (ops.mean(x, axis=(1, 2), keepdims=True) for x in pyramid[-1])
        filled = ops.divide_no_nan(total, coverage)
        for values, weights in pyramid[:0:-1]:
            filled = (values + COARSER_WEIGHT * _cropped(filled, values)) / (
                weights + COARSER_WEIGHT
            )
            filled = ops.average_pool(
                ops.depth_to_space(ops.tile(filled, (1, 1, 1, 4)), 2), 3, 1, "same"
            )
        return pyramid[0][0] + (1 - self.known) * _cropped(filled, measurement)

    def correction(self, residual: Tensor, weight: Tensor) -> Tensor:
        return residual * self.known / (1 + weight)


def _cropped(images: Tensor, like: Tensor) -> Tensor:
    _, height, width, _ = ops.shape(like)
    return images[:, :height, :width]
