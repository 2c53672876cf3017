"""USRNet-tiny and RLFN with their published weights, at their fastest. Images are 0–255 RGB."""

from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from benchmarks.deblurring_peers import response_of
from benchmarks.denoising_peers import FASTEST
from tfunroll.types import Array

FORM = {"dtype": FASTEST, "memory_format": torch.channels_last}


class _Network:
    def __init__(self, weights: Path) -> None:
        with np.load(weights) as file:
            tensors = {name: torch.tensor(file[name]) for name in file}
        self.weights = {
            name: x.to(**FORM) if x.ndim == 4 else x.to(FASTEST) for name, x in tensors.items()
        }

    def conv(self, name: str, features: torch.Tensor, stride: int = 1) -> torch.Tensor:
        kernel, bias = self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias")
        return functional.conv2d(features, kernel, bias, stride, "same" if stride == 1 else 0)


class UsrNet(_Network):
    """Zhang, Van Gool and Timofte 2020. The blur is circular, and the sides divide by 8."""

    @torch.inference_mode()
    def deblur(self, blurred: Array, kernel: Array, sigma: float) -> Array:
        image = torch.tensor(blurred / 255, dtype=torch.float32).permute(2, 0, 1)[None]
        response = torch.tensor(response_of(kernel, blurred.shape[:2]))
        matched, power = response.conj() * torch.fft.rfft2(image), response.abs() ** 2
        schedule = torch.tensor([sigma / 255, 1]).reshape(1, 2, 1, 1).to(**FORM)
        for layer in (0, 2):
            schedule = self.conv(f"h.mlp.{layer}", schedule).relu()
        schedule = functional.softplus(self.conv("h.mlp.4", schedule).float()) + 1e-6
        for pull, level in schedule.reshape(2, -1).T:
            solved = (matched + pull * torch.fft.rfft2(image)) / (power + pull)
            image = torch.fft.irfft2(solved, blurred.shape[:2])
            image = self._prior(torch.cat([image, level.expand_as(image[:, :1])], 1)).float()
        return 255 * image[0].permute(1, 2, 0).numpy()

    def _prior(self, inputs: torch.Tensor) -> torch.Tensor:
        skips = [self.conv("p.m_head", inputs.to(**FORM))]
        for level in (1, 2, 3):
            features = self._blocks(f"p.m_down{level}", skips[-1], 0)
            skips.append(self.conv(f"p.m_down{level}.2", features, 2))
        features = self._blocks("p.m_body", skips[-1], 0)
        for level in (3, 2, 1):
            kernel = self.weights[f"p.m_up{level}.0.weight"]
            features = functional.conv_transpose2d(features + skips[level], kernel, stride=2)
            features = self._blocks(f"p.m_up{level}", features, 1)
        return self.conv("p.m_tail", features + skips[0])

    def _blocks(self, name: str, features: torch.Tensor, first: int) -> torch.Tensor:
        for at in (first, first + 1):
            inner = self.conv(f"{name}.{at}.res.0", features).relu_()
            features = self.conv(f"{name}.{at}.res.2", inner).add_(features)
        return features


class Rlfn(_Network):
    """Kong et al. 2022."""

    @torch.inference_mode()
    def upscale(self, small: Array) -> Array:
        features = first = self.conv(
            "conv_1", torch.tensor(small).permute(2, 0, 1)[None].to(**FORM)
        )
        for block in range(1, 7):
            branch = features
            for layer in (1, 2, 3):
                branch = functional.leaky_relu_(
                    self.conv(f"block_{block}.c{layer}_r", branch), 0.05
                )
            features = self.conv(f"block_{block}.c5", branch.add_(features))
            features.mul_(self._attention(f"block_{block}.esa", features))
        cells = self.conv("upsampler.0", self.conv("conv_2", features).add_(first))
        factor = round((cells.shape[1] / 3) ** 0.5)
        return torch.pixel_shuffle(cells, factor)[0].permute(1, 2, 0).float().numpy()

    def _attention(self, name: str, features: torch.Tensor) -> torch.Tensor:
        narrow = self.conv(f"{name}.conv1", features)
        pooled = functional.max_pool2d(self.conv(f"{name}.conv2", narrow, 2), 7, 3)
        wide = self.conv(f"{name}.conv3", pooled)
        wide = functional.interpolate(wide, features.shape[2:], mode="bilinear")
        return self.conv(f"{name}.conv4", wide + self.conv(f"{name}.conv_f", narrow)).sigmoid_()
