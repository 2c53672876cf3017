"""The one way from arrays to a network's outputs, on this machine or on a server."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from tfunroll.errors import InputError
from tfunroll.models.folder import Model, cached_model
from tfunroll.models.served import Served
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.runtime import check_not_forked
from tfunroll.types import Tensor

Local = TypeVar("Local")


def run(
    network: Local | Served,
    graph: Callable[[Local], Callable[..., Any]],
    outputs: Sequence[str],
    **inputs: Tensor,
) -> Sequence[Tensor]:
    """A task's `client` signature. `graph` gives the function that the export wraps as that."""
    if isinstance(network, Served):
        return network.run("client", *outputs, **inputs)
    results = graph(network)(*inputs.values())
    return results if len(outputs) > 1 else [results]


def local(network: Local | Served) -> Local | None:
    """For the short cuts that need the network itself."""
    return None if isinstance(network, Served) else network


def local_network(model: Model, refusal: str) -> UnrolledNetwork:
    """For an operator that no server knows. The deblurring model is the default."""
    check_not_forked()
    if isinstance(model, Served):
        raise InputError(refusal)
    network = model if isinstance(model, UnrolledNetwork) else cached_model(model or "deblur")
    if not isinstance(network, UnrolledNetwork):
        raise InputError("the model was trained for volumes, not images")
    return network
