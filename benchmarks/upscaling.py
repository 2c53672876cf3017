"""The shipped upscaler on Set5, by the usual protocol."""

import time
from pathlib import Path

import click
import numpy as np
from skimage.color import rgb2ycbcr

import tfunroll
from benchmarks.common import data_argument, planes
from tfunroll.evaluation.trials import PEAK, psnr
from tfunroll.operators import Downsampling
from tfunroll.types import Array


def luminance(image: Array) -> Array:
    """BT.601, from 16 to 235."""
    return rgb2ycbcr(image / PEAK)[..., :1] if image.shape[-1] == 3 else image


def as_stored(image: Array) -> Array:
    return np.rint(image).clip(0, PEAK).astype(np.uint8)


def measure(clean: Array, factor: int) -> tuple[float, float, float]:
    """The PSNR of bicubic interpolation, ours, and our seconds. Every image is 8-bit."""
    clean = clean[: len(clean) // factor * factor, : clean.shape[1] // factor * factor]
    operator, inner = Downsampling(factor), np.s_[factor:-factor, factor:-factor]
    small = as_stored(operator.forward(clean[None].astype(np.float32))[0])
    start = time.perf_counter()
    ours = tfunroll.upscale(small, factor).image
    seconds = time.perf_counter() - start
    bicubic = as_stored(operator.start(small[None].astype(np.float32))[0])
    truth = luminance(clean)[inner]
    return (
        psnr(luminance(bicubic)[inner], truth, PEAK),
        psnr(luminance(ours)[inner], truth, PEAK),
        seconds,
    )


@click.command()
@data_argument
@click.option("--images", default="set5", show_default=True)
def main(data: Path, images: str) -> None:
    """Default settings, scored on luminance without a border as wide as the factor."""
    colour = planes(data, images)
    inputs = {"luminance": [as_stored(luminance(image)) for image in colour], "RGB": colour}
    for name, clean in inputs.items():
        measure(clean[0], 2)  # Loads and traces the model.
        for factor in (2, 3, 4):
            bicubic, ours, seconds = np.mean([measure(image, factor) for image in clean], axis=0)
            click.echo(
                f"{name} x{factor}: bicubic {bicubic:.2f}, ours {ours:.2f} in {seconds:.2f} s"
            )


if __name__ == "__main__":
    main()
