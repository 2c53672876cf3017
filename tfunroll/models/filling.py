"""From an unrolled network's estimate to an MR image that agrees with the measured k-space."""

from keras import ops

from tfunroll.models.unrolled import UnrolledNetwork, contrast_of
from tfunroll.operators import Fourier, Sense, Toeplitz
from tfunroll.operators.sense import NETWORK_ITERATIONS
from tfunroll.types import Tensor


def sampling(mask: Tensor, sensitivities: Tensor | None) -> Fourier:
    return (
        Fourier(mask) if sensitivities is None else Sense(mask, sensitivities, NETWORK_ITERATIONS)
    )


def fill_in(
    network: UnrolledNetwork,
    operator: Fourier,
    kspace: Tensor,
    sigma: Tensor,
    training: bool = False,
) -> tuple[Tensor, Tensor]:
    """The network's estimate, and its `correction`. The network is not told σ."""
    estimate = network.unroll(kspace, ops.zeros_like(sigma), operator, training=training)[-1]
    return estimate, correction(operator, kspace, sigma, estimate)


def correction(operator: Fourier, kspace: Tensor, sigma: Tensor, estimate: Tensor) -> Tensor:
    """The part of what `estimate` misses in k-space that is not noise. E|noise|² = σ².

    With σ = 0 it restores every measured sample; otherwise it is shrunk, as by James and Stein.
    """
    sampled = operator.mask[..., None] * ops.ones_like(kspace)
    residual = sampled * kspace - operator.forward(estimate)
    axes = tuple(range(1, len(kspace.shape)))
    energy = ops.stop_gradient(ops.sum(ops.square(residual), axes, keepdims=True))
    variance = ops.reshape(ops.square(sigma), ops.shape(energy))
    noise = variance * ops.sum(sampled, axes, keepdims=True) / 2
    return residual * ops.relu(1 - ops.divide_no_nan(noise, energy))


def estimate_sets(
    network: UnrolledNetwork, gridded: Tensor, response: Tensor, maps: Tensor
) -> Tensor:
    """The network's image for each set of maps, from Φᴴy and the arguments of a `Toeplitz`."""
    operator = Toeplitz(response, maps, NETWORK_ITERATIONS)
    # One scale for all, since the data step couples them, and a later set may be nearly blank.
    contrast = ops.max(contrast_of(gridded), keepdims=True)
    return network.unroll(gridded, ops.zeros((1,)), operator, contrast)[-1]


def estimate_one(network: UnrolledNetwork, kspace: Tensor, mask: Tensor) -> Tensor:
    """The same for one coil on a grid, whose data step has a closed form."""
    return network.unroll(kspace, ops.zeros((1,)), Fourier(mask))[-1]
