"""Running a network with TensorFlow graphs of the loop's parts.

A graph of the whole loop would take as many times longer to trace as it has iterations. Each part
is traced once per channel count, whatever the sizes.
"""

import functools
from collections.abc import Callable, Sequence

from tfunroll.models.folder import Network
from tfunroll.models.graphs import any_size, compiled_proxes
from tfunroll.models.served import Served
from tfunroll.models.tiles import thinned
from tfunroll.models.unrolled import UnrolledNetwork, contrast_of
from tfunroll.operators import Operator
from tfunroll.types import Array, Tensor


def invert(
    network: UnrolledNetwork, operator: Operator, sigma: Tensor, contrast: Tensor, y: Tensor
) -> tuple[Tensor, Tensor]:
    """The image behind one measurement, and the measurement that it predicts: x and Φx."""
    proxes = compiled_proxes(network)
    estimate = network.unroll(y[None], sigma, operator, contrast, proxes=proxes)[-1]
    return operator.visible(estimate)[0], operator.forward(estimate)[0]


def inverter(
    network: Network, operator: Operator, plane: Array, sigma: float, **description: Tensor
) -> Callable[[Array], Sequence[Tensor]]:
    """`invert`, for tiles of `plane`. A server is sent the `description` of the operator."""
    contrast = contrast_of(thinned(plane)[None].astype("float32"))[0]
    if isinstance(network, Served):
        inputs = description | {"sigma": sigma, "contrast": contrast}
        return lambda tile: network.run("client", "image", "predicted", image=tile, **inputs)
    return functools.partial(invert, network, operator, sigma, contrast)


class CompiledOperator(Operator):
    """`make(*arguments)`, whose graphs serve any other arguments too."""

    def __init__(self, make: Callable[..., Operator], *arguments: Tensor) -> None:
        self._make = make
        self._arguments = arguments

    def forward(self, image: Tensor) -> Tensor:
        return self._run("forward", image)

    def adjoint(self, measurement: Tensor) -> Tensor:
        return self._run("adjoint", measurement)

    def start(self, measurement: Tensor) -> Tensor:
        return self._run("start", measurement)

    def visible(self, image: Tensor) -> Tensor:
        return self._run("visible", image)

    def solve(self, measurement: Tensor, prior: Tensor, weight: Tensor) -> Tensor:
        return self._run("solve", measurement, prior, weight)

    def _run(self, name: str, *inputs: Tensor) -> Tensor:
        return _method(self._make, name, len(self._arguments))(*self._arguments, *inputs)


@functools.cache
def _method(make: Callable[..., Operator], name: str, count: int) -> Callable[..., Tensor]:
    def method(*tensors: Tensor) -> Tensor:
        return getattr(make(*tensors[:count]), name)(*tensors[count:])

    return any_size(method, rank=4)
