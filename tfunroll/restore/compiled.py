"""Running a network behind an operator, as one TensorFlow graph or on a server.

The graph is traced once per channel count, whatever the sizes. Its iterations share the graphs of
the block and of the operator's methods, or it would take as many times longer to trace.
"""

import functools
from collections.abc import Callable, Sequence

from keras import ops

from tfunroll.models.folder import Network
from tfunroll.models.graphs import any_size, compiled_proxes, per_channel_count
from tfunroll.models.tiles import thinned
from tfunroll.models.unrolled import UnrolledNetwork, contrast_of
from tfunroll.operators import Downsampling, Operator
from tfunroll.restore.runner import run
from tfunroll.types import Array, Tensor

Make = Callable[..., Operator]


def invert(
    network: UnrolledNetwork, operator: Operator, sigma: Tensor, contrast: Tensor, y: Tensor
) -> tuple[Tensor, Tensor]:
    """The image behind one measurement, and the measurement that it predicts: x and Φx."""
    proxes = compiled_proxes(network)
    estimate = network.unroll(y[None], sigma, operator, contrast, proxes=proxes)[-1]
    return operator.visible(estimate)[0], operator.forward(estimate)[0]


@functools.lru_cache(maxsize=8)
def solver_of(network: UnrolledNetwork, make: Make) -> Callable[..., tuple[Tensor, Tensor]]:
    """`invert`, of a plane, σ, the contrast and the arguments of `make`."""

    @per_channel_count
    def graph(y: Tensor, sigma: Tensor, contrast: Tensor, *arguments: Tensor) -> tuple[Tensor, ...]:
        return invert(network, CompiledOperator(make, *arguments), sigma, contrast, y)

    return lambda *inputs: graph(*(ops.cast(x, "float32") for x in inputs))


def inverter(
    network: Network, make: Make, plane: Array, sigma: float, **description: Tensor
) -> Callable[[Array], Sequence[Tensor]]:
    """`invert` for tiles of `plane`, behind the operator that `make` gives for a `description`."""
    contrast = contrast_of(thinned(plane)[None].astype("float32"))[0]
    inputs = {"sigma": sigma, "contrast": contrast} | description
    graph = functools.partial(solver_of, make=make)
    return lambda tile: run(network, graph, ("image", "predicted"), image=tile, **inputs)


def shrinking(factor: Tensor, box: Tensor) -> Operator:
    """Of floats, which is all that requests carry."""
    return Downsampling(ops.cast(factor, "int32"), box > 0)


class CompiledOperator(Operator):
    """`make(*arguments)`, whose graphs serve any other arguments too."""

    def __init__(self, make: Make, *arguments: Tensor) -> None:
        self._make = make
        self._arguments = arguments
        self.fallibility = make(*arguments).fallibility

    def forward(self, image: Tensor) -> Tensor:
        return self._run("forward", image)

    def adjoint(self, measurement: Tensor) -> Tensor:
        return self._run("adjoint", measurement)

    def start(self, measurement: Tensor) -> Tensor:
        return self._run("start", measurement)

    def visible(self, image: Tensor) -> Tensor:
        return self._run("visible", image)

    def overlaid(self, measurement: Tensor) -> Tensor:
        return self._run("overlaid", measurement)

    def correction(self, residual: Tensor, weight: Tensor) -> Tensor:
        return self._run("correction", residual, weight)

    def _run(self, name: str, images: Tensor, *others: Tensor) -> Tensor:
        method = _method(self._make, name, len(self._arguments))
        result = method(*self._arguments, images, *others)
        result.set_shape([None, None, None, images.shape[-1]])
        return result


@functools.cache
def _method(make: Make, name: str, count: int) -> Callable[..., Tensor]:
    def method(*tensors: Tensor) -> Tensor:
        return getattr(make(*tensors[:count]), name)(*tensors[count:])

    return any_size(method, rank=4)
