"""Deblurring beside USRNet-tiny, and upscaling beside RLFN. Needs the bench extra."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np

import tfunroll
from benchmarks.common import data_argument, planes
from benchmarks.efficient_peers import Rlfn, UsrNet
from tfunroll.evaluation.trials import PEAK, psnr
from tfunroll.planes import centre_crop
from tfunroll.simulate.degradations import convolved, shrunk
from tfunroll.simulate.kernels import as_kernel
from tfunroll.types import Array

SIDE = 320
SIGMA = 2.55
Method = Callable[[Array], Array]


def compare(methods: dict[str, Method], given: list[Array], clean: list[Array]) -> None:
    """The methods take turns on each picture, so that a busy spell slows them alike."""
    rows = []
    for measurement, truth in zip([given[0], *given], [clean[0], *clean], strict=True):
        for method in methods.values():
            start = time.perf_counter()
            result = method(measurement)
            seconds = time.perf_counter() - start
            rows.append((psnr(np.rint(result.clip(0, PEAK)), truth, PEAK), seconds))
    scores, times = np.reshape(rows, (-1, len(methods), 2))[1:].T
    for name, score, spent in zip(methods, scores.mean(1), np.median(times, 1), strict=True):
        click.echo(f"{name}: {score:.2f} dB in {spent:.3f} s")


@click.command()
@data_argument
@click.option("--images", default="cbsd68", show_default=True)
@click.option("--count", default=6, show_default=True)
@click.option("--deblurrer", default="deblur", show_default=True)
@click.option("--upscaler", default="upscale", show_default=True)
def main(data: Path, images: str, count: int, deblurrer: str, upscaler: str) -> None:
    """On the central 320x320 pixels of colour pictures, scored in RGB."""
    clean = [centre_crop(x, SIDE).astype(np.float32) for x in planes(data, images)[:count]]
    kernel, rng = as_kernel(data / "kernels/levin09/k4.npy"), np.random.default_rng(0)
    blurred = [rng.normal(convolved(x, kernel), SIGMA).astype(np.float32) for x in clean]
    peer = UsrNet(data / "peers/usrnet_tiny.npz")
    default = tfunroll.load_model(deblurrer)
    ours = partial(tfunroll.deblur, kernel=kernel, model=deblurrer)
    deblurrers: dict[str, Method] = {
        "USRNet-tiny": lambda y: peer.deblur(y, kernel, SIGMA),
        "deblur, told the same": lambda y: ours(y, sigma=SIGMA, boundary="circular").image,
        "the same, with the default network": lambda y: (
            tfunroll.deblur(y, kernel, SIGMA, "circular", default).image
        ),
    }
    compare(deblurrers, blurred, clean)

    def enlarge(small: Array, factor: int) -> Array:
        return tfunroll.upscale(small, factor, upscaler).image

    for factor in (2, 4):
        small = [np.rint(shrunk(x, factor, False).clip(0, PEAK)).astype(np.uint8) for x in clean]
        upscalers: dict[str, Method] = {
            f"RLFN x{factor}": Rlfn(data / f"peers/rlfn_x{factor}.npz").upscale,
            f"upscale x{factor}": partial(enlarge, factor=factor),
        }
        compare(upscalers, small, clean)


if __name__ == "__main__":
    main()
