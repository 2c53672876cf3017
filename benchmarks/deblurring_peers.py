"""What deblurring is compared with. Both assume a circular blur, and images on the 0–255 scale."""

from pathlib import Path

import numpy as np
import scipy.fft

from benchmarks.denoising_peers import FASTEST, FfdNet
from tfunroll.types import Array


def response_of(kernel: Array, shape: tuple[int, ...]) -> Array:
    padded = np.zeros(shape, np.float32)
    padded[: len(kernel), : kernel.shape[1]] = kernel
    return scipy.fft.rfft2(np.roll(padded, [-(side // 2) for side in kernel.shape], (0, 1)))


def wiener(blurred: Array, kernel: Array, weight: float) -> Array:
    """With a penalty on the gradient, which suits the 1/f² spectrum of photographs."""
    response = response_of(kernel, blurred.shape)
    roughness = response_of(np.array([[0, -1, 0], [-1, 4, -1], [0, -1, 0]]), blurred.shape).real
    gain = response.conj() / (np.abs(response) ** 2 + weight * roughness)
    return scipy.fft.irfft2(gain * scipy.fft.rfft2(blurred), blurred.shape)


class PlugAndPlay:
    """Eight half-quadratic iterations of FFDNet."""

    def __init__(self, weights: Path) -> None:
        self.denoise = FfdNet(weights, FASTEST)

    def deblur(self, blurred: Array, kernel: Array, sigma: float, weight: float = 0.23) -> Array:
        response, image = response_of(kernel, blurred.shape), blurred
        matched, power = response.conj() * scipy.fft.rfft2(blurred), np.abs(response) ** 2
        for level in map(float, np.geomspace(49, sigma, 8)):
            pull = weight * (sigma / level) ** 2
            solved = (matched + pull * scipy.fft.rfft2(image)) / (power + pull)
            image = self.denoise(scipy.fft.irfft2(solved, blurred.shape), level)
        return image
