"""Any sampling of k-space, on a grid or off it, through its normal equations alone."""

from keras import ops

from tfunroll.operators.base import Operator
from tfunroll.operators.complex import Complex
from tfunroll.operators.conjugate_gradients import conjugate_gradients
from tfunroll.types import Tensor


class Toeplitz(Operator):
    """Stands in for Φ in the loop, with Φᴴy as the measurement: `forward` is ΦᴴΦ, `adjoint` is I.

    Each coil's part of ΦᴴΦ is a convolution (Fessler et al. 2005). `response` is its spectrum, with
    DC first: the mask on the image's grid, or `Nufft.response` on one twice as large.

    `sensitivities` are (sets, coils, rows, columns, 2). The batch holds one image for each set,
    and the coils see their sum, as in soft SENSE (Uecker et al. 2014).
    """

    def __init__(self, response: Tensor, sensitivities: Tensor, max_iterations: int = 50) -> None:
        self.response = ops.cast(response, "float32")
        self.maps = Complex.from_channels(ops.cast(sensitivities, "float32"))
        self.conjugate_maps = self.maps.conjugate
        self.max_iterations = max_iterations

    def forward(self, image: Tensor) -> Tensor:
        rows, columns = ops.shape(image)[1:3]
        height, width = ops.shape(self.response)
        margins = [(0, 0), (0, height - rows), (0, width - columns)]
        seen = self.maps * Complex.from_channels(image[:, None])
        coils = seen.map(lambda part: ops.pad(ops.sum(part, axis=0), margins))
        blurred = coils.filtered(self.response).map(lambda part: part[None, :, :rows, :columns])
        combined = (blurred * self.conjugate_maps).map(lambda part: ops.sum(part, axis=1))
        return ops.reshape(combined.channels, ops.shape(image))

    def adjoint(self, measurement: Tensor) -> Tensor:
        return measurement

    def start(self, measurement: Tensor) -> Tensor:
        return measurement

    def solve(self, measurement: Tensor, prior: Tensor, weight: Tensor) -> Tensor:
        # The sets are coupled, so the solver gets them as one tall image.
        def tall(images: Tensor) -> Tensor:
            return ops.reshape(images, (1, -1, ops.shape(prior)[2], 2))

        def matrix(stacked: Tensor) -> Tensor:
            images = ops.reshape(stacked, ops.shape(prior))
            return tall(self.forward(images) + weight * images)

        gap = tall(measurement - self.forward(prior))
        step = conjugate_gradients(matrix, gap, self.tolerance, self.max_iterations)
        return prior + ops.reshape(step, ops.shape(prior))
