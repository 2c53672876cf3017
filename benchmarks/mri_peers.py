"""The network that MRI reconstruction is compared with."""

from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import conv2d, softshrink

from tfunroll.types import Array


class IstaNetPlus:
    """Zhang and Ghanem's published weights, channels-last. The data step stays in float32."""

    def __init__(self, weights: Path, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.stages: list[dict[str, torch.Tensor]] = [{} for _ in range(9)]
        for key, value in torch.load(weights, "cpu", weights_only=True).items():
            _, _, stage, name = key.split(".")
            wide = value.ndim == 4
            self.stages[int(stage)][name] = (
                value.to(dtype, memory_format=torch.channels_last) if wide else value
            )

    @torch.inference_mode()
    def reconstruct(self, kspace: Array, mask: Array) -> Array:
        """Of a real image on the 0–255 scale, from centred k-space."""
        half = torch.tensor(np.fft.ifftshift(mask)[:, : mask.shape[1] // 2 + 1])
        measured = torch.fft.ifft2(torch.tensor(np.fft.ifftshift(kspace)), norm="ortho")
        image = zero_filled = torch.fft.fftshift(measured).real / 255
        for stage in self.stages:
            sampled = torch.fft.irfft2(half * torch.fft.rfft2(image), image.shape)
            image = image + stage["lambda_step"] * (zero_filled - sampled)
            image = image + self._residual(image, stage)
        return 255 * image.numpy()

    def _residual(self, image: torch.Tensor, stage: dict[str, torch.Tensor]) -> torch.Tensor:
        def convolve(features: torch.Tensor, name: str) -> torch.Tensor:
            return conv2d(features, stage[f"conv{name}"], padding=1)

        x = convolve(image[None, None].to(self.dtype, memory_format=torch.channels_last), "_D")
        x = convolve(convolve(x, "1_forward").relu_(), "2_forward")
        threshold = float(stage["soft_thr"])
        x = softshrink(x, threshold) if threshold >= 0 else x - threshold * x.sign()
        x = convolve(convolve(x, "1_backward").relu_(), "2_backward")
        return convolve(x, "_G")[0, 0].float()
