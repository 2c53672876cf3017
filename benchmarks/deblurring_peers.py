"""What deblurring is compared with. Both assume a circular blur, and images on the 0–255 scale."""

from pathlib import Path

import h5py
import numpy as np
import scipy.fft
import torch

from tfunroll.layers.precision import hidden_policy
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
    """Eight half-quadratic iterations of FFDNet: channels-last, and bfloat16 where it is native."""

    def __init__(self, weights: Path) -> None:
        layers: list[torch.nn.Module] = []
        with h5py.File(weights) as file:
            for layer in (file[reference] for reference in file["net/layers"][...].ravel()):
                if bytes(layer["type"][...].ravel().astype("u1")) == b"conv":
                    kernel, bias = (
                        torch.tensor(file[each][...]) for each in layer["weights"][:, 0]
                    )
                    convolution = torch.nn.Conv2d(kernel.shape[1], kernel.shape[0], 3, padding=1)
                    convolution.weight.data = kernel.transpose(2, 3).contiguous()
                    convolution.bias.data = bias.ravel()
                    layers += [convolution, torch.nn.ReLU(inplace=True)]
        self.dtype = torch.float32 if hidden_policy() == "float32" else torch.bfloat16
        network = torch.nn.Sequential(*layers[:-1])
        self.network = network.to(self.dtype, memory_format=torch.channels_last)

    @torch.inference_mode()
    def denoise(self, image: Array, sigma: float) -> Array:
        height, width = image.shape
        even = np.pad(image, [(0, height % 2), (0, width % 2)], "edge") / 255
        column_major = [0, 2, 1, 3]
        parts = torch.pixel_unshuffle(torch.tensor(even)[None, None], 2)[:, column_major]
        inputs = torch.cat([parts, torch.full_like(parts[:, :1], sigma / 255)], dim=1)
        clean = self.network(inputs.to(self.dtype, memory_format=torch.channels_last)).float()
        return 255 * torch.pixel_shuffle(clean[:, column_major], 2)[0, 0, :height, :width].numpy()

    def deblur(self, blurred: Array, kernel: Array, sigma: float, weight: float = 0.23) -> Array:
        response, image = response_of(kernel, blurred.shape), blurred
        matched, power = response.conj() * scipy.fft.rfft2(blurred), np.abs(response) ** 2
        for level in map(float, np.geomspace(49, sigma, 8)):
            pull = weight * (sigma / level) ** 2
            solved = (matched + pull * scipy.fft.rfft2(image)) / (power + pull)
            image = self.denoise(scipy.fft.irfft2(solved, blurred.shape), level)
        return image
