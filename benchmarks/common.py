"""What the benchmarks share: the data folder, the test protocol and running a command."""

import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np

import tfunroll
from tfunroll import runtime
from tfunroll.evaluation.denoising import noisy_copies
from tfunroll.evaluation.trials import PEAK, psnr
from tfunroll.io.sources import list_sources, read_planes
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.types import Array

runtime.keep_freed_memory()  # As the commands do; the peers gain from it too.

SIGMA = 25

# A process starts with its parent's peak memory on record, so the parent must be small.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""

data_argument = click.argument("data", type=click.Path(exists=True, path_type=Path))


def planes(data: Path, name: str) -> list[Array]:
    return read_folder(data / "images" / name)


def read_folder(folder: Path) -> list[Array]:
    return [read_planes(path)[0] for path in list_sources(folder)]


def mean_psnr(denoise: Callable[[Array], Array], clean: list[Array]) -> float:
    """Noise unclipped, output clipped, and the same noise for every method."""
    pairs = noisy_copies(clean, SIGMA)
    return float(np.mean([psnr(denoise(y).clip(0, PEAK), x, PEAK) for x, y in pairs]))


def model_psnr(model: UnrolledNetwork, clean: list[Array]) -> float:
    return mean_psnr(lambda noisy: tfunroll.denoise(noisy, SIGMA, model).image, clean)


def best(function: Callable[[], object], repeats: int = 3) -> float:
    """The least seconds of several calls, after one to warm up."""
    function()
    return min(timeit.repeat(function, number=1, repeat=repeats))


def run_python(*arguments: object) -> tuple[float, float]:
    """The seconds and peak gigabytes of a Python process."""
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, *map(str, arguments)]
    start = time.perf_counter()
    kilobytes = int(subprocess.check_output(command))
    return time.perf_counter() - start, kilobytes * 1024 / 1e9
