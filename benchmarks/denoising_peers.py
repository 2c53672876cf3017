"""DnCNN and FFDNet with their published weights, channels-last. Images are on the 0–255 scale."""

from collections.abc import Iterable
from pathlib import Path

import h5py
import numpy as np
import torch

from tfunroll.layers.precision import hidden_policy
from tfunroll.types import Array

FASTEST = torch.float32 if hidden_policy() == "float32" else torch.bfloat16


class _Chain:
    """3x3 convolutions with ReLU between them."""

    def __init__(self, weights: Iterable[list[torch.Tensor]], dtype: torch.dtype) -> None:
        layers: list[torch.nn.Module] = []
        for kernel, bias in weights:
            convolution = torch.nn.Conv2d(kernel.shape[1], kernel.shape[0], 3, padding=1)
            convolution.load_state_dict({"weight": kernel, "bias": bias.ravel()})
            layers += [convolution, torch.nn.ReLU(inplace=True)]
        self.form = {"dtype": dtype, "memory_format": torch.channels_last}
        self.network = torch.nn.Sequential(*layers[:-1]).to(**self.form)

    @torch.inference_mode()
    def run(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.network(inputs.to(**self.form)).float()


class DnCnn(_Chain):
    def __init__(self, weights: Path, dtype: torch.dtype) -> None:
        state = torch.load(weights, weights_only=True)
        names = (f"model.{at}" for at in range(0, len(state), 2))
        super().__init__(([state[f"{x}.weight"], state[f"{x}.bias"]] for x in names), dtype)

    def __call__(self, image: Array, sigma: float) -> Array:
        """Its weights are for one σ."""
        return image - 255 * self.run(torch.tensor(image / 255)[None, None])[0, 0].numpy()


class FfdNet(_Chain):
    def __init__(self, weights: Path, dtype: torch.dtype) -> None:
        with h5py.File(weights) as file:
            layers = (file[reference] for reference in file["net/layers"][...].ravel())
            pairs = [
                [torch.tensor(file[each][...]) for each in layer["weights"][:, 0]]
                for layer in layers
                if bytes(layer["type"][...].ravel().astype("u1")) == b"conv"
            ]
        super().__init__(([kernel.transpose(2, 3), bias] for kernel, bias in pairs), dtype)

    def __call__(self, image: Array, sigma: float) -> Array:
        height, width = image.shape
        even = np.pad(image, [(0, height % 2), (0, width % 2)], "edge") / 255
        column_major = [0, 2, 1, 3]
        parts = torch.pixel_unshuffle(torch.tensor(even)[None, None], 2)[:, column_major]
        clean = self.run(torch.cat([parts, torch.full_like(parts[:, :1], sigma / 255)], dim=1))
        return 255 * torch.pixel_shuffle(clean[:, column_major], 2)[0, 0, :height, :width].numpy()
