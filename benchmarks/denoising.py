"""PSNR against time: the shipped denoiser beside DnCNN and FFDNet. Needs the bench extra."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
import torch
from matplotlib.figure import Figure

import tfunroll
from benchmarks.common import SIGMA, data_argument, mean_psnr, planes
from benchmarks.denoising_peers import FASTEST, DnCnn, FfdNet
from tfunroll.types import Array

Denoise = Callable[[Array, float], Array]
Points = dict[str, dict[str, tuple[float, float]]]
"""Seconds and PSNR, by method and setting."""


def ours(name: str) -> dict[str, Denoise]:
    """At each number of iterations that the model can stop after."""
    model = tfunroll.load_model(name)
    assert model.card
    last = len(model.steps)
    first = 1 if model.card.training["recipe"].get("early_share") else last

    def denoise(image: Array, sigma: float, iterations: int) -> Array:
        return tfunroll.denoise(image, sigma, model, iterations=iterations).image

    return {f"T = {count}": partial(denoise, iterations=count) for count in range(first, last + 1)}


def measure(denoise: Denoise, clean: list[Array]) -> tuple[float, float]:
    """The median leaves out the first call at each size."""
    seconds = []

    def timed(noisy: Array) -> Array:
        start = time.perf_counter()
        result = denoise(noisy[..., 0], SIGMA)
        seconds.append(time.perf_counter() - start)
        return result[..., None]

    psnr = mean_psnr(timed, clean)
    return float(np.median(seconds)), psnr


def figure_of(points: Points) -> Figure:
    figure = Figure((7.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for (method, settings), marker in zip(points.items(), "os^", strict=True):
        axes.semilogx(*zip(*settings.values(), strict=True), marker=marker, label=method)
        for setting, point in settings.items():
            axes.annotate(setting, point, (0, -14), textcoords="offset points", ha="center", size=9)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "25" else "")
    axes.set(xlabel="seconds per 321x481 image", ylabel=f"PSNR on BSD68 at σ = {SIGMA}, dB")
    axes.margins(0.1, 0.15)
    axes.grid(alpha=0.3, which="both")
    axes.legend(loc="lower right")
    return figure


@click.command()
@data_argument
@click.option("--model", default="denoise", show_default=True)
@click.option("--figure", type=click.Path(path_type=Path), help="Draw the results here.")
def main(data: Path, model: str, figure: Path | None) -> None:
    """On BSD68, with unclipped noise and clipped results."""
    types = {str(dtype).removeprefix("torch."): dtype for dtype in (FASTEST, torch.float32)}
    methods: dict[str, dict[str, Denoise]] = {
        "tfunroll": ours(model),
        "FFDNet": {name: FfdNet(data / "peers/FFDNet_gray.mat", x) for name, x in types.items()},
        "DnCNN": {name: DnCnn(data / "peers/dncnn_25.pth", x) for name, x in types.items()},
    }
    clean = planes(data, "bsd68")
    points: Points = {method: {} for method in methods}
    for method, settings in methods.items():
        for setting, denoise in settings.items():
            seconds, psnr = points[method][setting] = measure(denoise, clean)
            click.echo(f"{method}, {setting}: {psnr:.3f} dB in {seconds:.3f} s")
    if figure:
        figure_of(points).savefig(figure, dpi=110)


if __name__ == "__main__":
    main()
