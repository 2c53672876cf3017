"""Training time to BM3D's 28.57 dB on BSD68, against deepinv's DnCNN. Needs the bench extra."""

import tempfile
import time
from pathlib import Path

import click
import numpy as np
import torch
from deepinv.models import DnCNN

import tfunroll
from benchmarks.common import SIGMA, data_argument, mean_psnr, model_psnr, planes
from tfunroll.layers.precision import hidden_policy
from tfunroll.planes import to_grey
from tfunroll.types import Array

BM3D = 28.57
PATCH = 40
SETTINGS = [(5, 2e-3, 4), (8, 1e-3, 2)]
"""Depth, learning rate and batch: the best two of six, from depth 5 to 20, on bsds_val."""


class Peer:
    """DnCNN with Adam, channels-last, bfloat16 where it is native, and our decaying schedule."""

    def __init__(self, depth: int, rate: float, batch: int) -> None:
        torch.manual_seed(0)
        self.network = DnCNN(1, 1, depth=depth, pretrained=None)
        # Its default initial output drowns the image; starting from the identity is faster.
        torch.nn.init.zeros_(self.network.out_conv.weight)
        self.network.to(memory_format=torch.channels_last)
        self.rate, self.batch = rate, batch
        self.bfloat16 = hidden_policy() != "float32"

    def forward(self, noisy: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=self.bfloat16):
            return self.network(noisy.contiguous(memory_format=torch.channels_last)).float()

    def train(self, images: list[Array], seconds: float) -> None:
        rng = np.random.default_rng(0)
        optimizer = torch.optim.Adam(self.network.parameters(), fused=True)
        start = time.perf_counter()
        while (progress := (time.perf_counter() - start) / seconds) < 1:
            optimizer.param_groups[0]["lr"] = self.rate * min(progress / 0.03, 1 - progress)
            clean = torch.tensor(np.array([_patch(images, rng) for _ in range(self.batch)]))
            noisy = clean + SIGMA / 255 * torch.randn_like(clean)
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(self.forward(noisy), clean).backward()
            optimizer.step()

    @torch.inference_mode()
    def denoise(self, plane: Array) -> Array:
        denoised = self.forward(torch.tensor(plane / 255 - 0.5).permute(2, 0, 1)[None])
        return (denoised[0].permute(1, 2, 0).numpy() + 0.5) * 255


def _patch(images: list[Array], rng: np.random.Generator) -> Array:
    image = images[rng.integers(len(images))]
    top, left = (rng.integers(side - PATCH + 1) for side in image.shape[:2])
    patch = np.rot90(image[top : top + PATCH, left : left + PATCH, 0], int(rng.integers(4)))
    return patch[None, :: rng.choice([-1, 1])] / 255 - 0.5


@click.command()
@data_argument
@click.option("--ours", default=20.0, show_default=True, help="Seconds of training for tfunroll.")
@click.option("--theirs", default=100.0, show_default=True, help="And for DnCNN.")
def main(data: Path, ours: float, theirs: float) -> None:
    """Train both on bsds400 in grey at σ = 25, each with a schedule fitted to its time."""
    test = planes(data, "bsd68")

    def report(name: str, seconds: float, score: float) -> None:
        click.echo(f"{name}, {seconds:g} s: {score:.2f} dB, {score - BM3D:+.2f} against BM3D")

    with tempfile.TemporaryDirectory() as out:
        model = tfunroll.fit(
            data / "images/bsds400",
            out=out,
            minutes=ours / 60,
            sigma=SIGMA,
            grey=True,
            verbose=False,
        )
    report("tfunroll", ours, model_psnr(model, test))

    images = [to_grey(plane) for plane in planes(data, "bsds400")]
    for depth, rate, batch in SETTINGS:
        peer = Peer(depth, rate, batch)
        peer.train(images, theirs)
        report(f"DnCNN of depth {depth}", theirs, mean_psnr(peer.denoise, test))


if __name__ == "__main__":
    main()
