"""Default settings on photographs with real camera noise."""

from pathlib import Path

import click
import numpy as np

import tfunroll
from benchmarks.common import data_argument, planes
from tfunroll.evaluation.metrics import psnr
from tfunroll.evaluation.trials import PEAK


@click.command()
@data_argument
def main(data: Path) -> None:
    gains = []
    pairs = zip(planes(data, "camera_noise/noisy"), planes(data, "camera_noise/clean"), strict=True)
    for noisy, clean in pairs:
        result = tfunroll.denoise(noisy)
        before, after = psnr(noisy, clean, PEAK), psnr(result.image, clean, PEAK)
        gains.append(after - before)
        shown = "no figure" if result.risk.psnr is None else f"shows {result.risk.psnr:.2f} dB"
        click.echo(f"{before:.2f} -> {after:.2f} dB, {result.noise[0].description}, {shown}")
    click.echo(f"mean gain {np.mean(gains):.2f} dB, least {min(gains):.2f} dB")


if __name__ == "__main__":
    main()
