"""Monte-Carlo degrees of freedom: tr J = E[bᵀJb] for random signs b."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfunroll.errors import InputError
from tfunroll.types import Array, Tensor


def random_signs(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """A ±1 probe, which has less variance than a Gaussian one."""
    return (2 * rng.integers(2, size=shape, dtype=np.int8) - 1).astype(np.float32)


def pull_back(
    denoiser: Callable[[Tensor], Tensor], noisy: Tensor, probes: list[Array]
) -> tuple[Tensor, list[Tensor]]:
    """h(y), and Jᵀb for each probe b, through `tf.GradientTape`."""
    noisy = tf.convert_to_tensor(noisy, tf.float32)
    with tf.GradientTape(persistent=len(probes) > 1, watch_accessed_variables=False) as tape:
        tape.watch(noisy)
        denoised = tf.convert_to_tensor(denoiser(noisy))
    responses = [
        tape.gradient(denoised, noisy, tf.constant(probe, denoised.dtype)) for probe in probes
    ]
    if any(response is None for response in responses):
        raise InputError("no gradient flows through the denoiser; treat it as a black box")
    return denoised, responses


def divergence(
    denoiser: Callable[[Tensor], Tensor], noisy: Tensor, probes: int = 1, seed: int = 0
) -> Tensor:
    """The degrees of freedom tr ∂h/∂y of each image in a batch, averaged over random probes."""
    rng = np.random.default_rng(seed)
    signs = [random_signs(tuple(noisy.shape), rng) for _ in range(probes)]
    _, responses = pull_back(denoiser, noisy, signs)
    products = tf.add_n([b * response for b, response in zip(signs, responses, strict=True)])
    return tf.reduce_sum(tf.reshape(products, (len(noisy), -1)), axis=1) / probes
