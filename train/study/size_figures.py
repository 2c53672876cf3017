"""The figures of a study over sizes."""

from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from tfunroll.types import Array
from train.study.records import Record, grouped, scores_of

WIDTH = 8.0
"""In inches. Text stays readable when a figure is as wide as a page's column."""
COLOURS = {"shared": "#0072b2", "changing": "#d55e00"}
MOST_SIZES = 5
"""Figures with a place for each size show this many."""

Filters = list[Any]
"""A convolution's kernel, as nested lists."""


def panels(rows: int, columns: int, height: float, **options: Any) -> tuple[Figure, Array]:
    figure = Figure((WIDTH, rows * height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def psnr_by_size(records: list[Record], samples: str) -> Figure:
    figure, by_sigma = _panel_for_each_sigma(records, 3.3)
    for axes, runs in by_sigma:
        for way, own in grouped(runs, "sharing").items():
            sizes, colour = grouped(own, "samples"), COLOURS[way]
            for score, style, label in ("best_psnr", "-", "best"), ("psnr", ":", "last"):
                means = [fmean(scores_of(seeds, score)) for seeds in sizes.values()]
                axes.semilogx(list(sizes), means, style, color=colour, label=f"{way}, {label}")
                axes.scatter([x.cell["samples"] for x in own], scores_of(own, score), 9, colour)
        ticks = _some_sizes(runs)
        axes.set_xticks(ticks, map(str, ticks))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set(xlabel=f"training {samples}", ylabel="test PSNR, dB")
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    return figure


def risk_boxes(records: list[Record], samples: str) -> Figure:
    by_sigma = grouped(records, "sigma")
    figure, grid = panels(len(by_sigma), 2, 3.0)
    for pair, (sigma, runs) in zip(grid, by_sigma.items(), strict=True):
        sizes = _some_sizes(runs)
        residual = ("RSS / mσ²", sigma**2) if sigma else ("RSS / m, on a 0–255 scale", 1)
        terms = {"rss": residual, "dof": ("DOF / m", 1)}
        for axes, (name, (label, unit)) in zip(pair, terms.items(), strict=True):
            for (way, size), seeds in grouped(runs, "sharing", "samples").items():
                if size in sizes:
                    axes.boxplot(
                        _per_image(seeds, name) / unit,
                        positions=[sizes.index(size) + (-0.18 if way == "shared" else 0.18)],
                        widths=0.3,
                        whis=(5, 95),
                        showfliers=False,
                        patch_artist=True,
                        boxprops={"facecolor": COLOURS[way]},
                        medianprops={"color": "white"},
                        label=f"{way} weights" if size == sizes[0] else "",
                    )
            axes.set_xticks(range(len(sizes)), map(str, sizes))
            axes.set(title=f"σ = {sigma:g}", xlabel=f"training {samples}", ylabel=label)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def sure_against_error(records: list[Record]) -> Figure:
    figure, by_sigma = _panel_for_each_sigma(records, 3.6)
    for axes, runs in by_sigma:
        for way, own in grouped(runs, "sharing").items():
            mse, sure = _per_image(own, "mse"), _per_image(own, "sure")
            axes.scatter(mse, sure, 8, COLOURS[way], alpha=0.5, lw=0, label=f"{way} weights")
        middle = np.median(_per_image(runs, "mse"))
        axes.axline((middle, middle), slope=1, color="black", lw=0.8, label="equal")
        axes.set(xlabel="true MSE, on a 0–255 scale", ylabel="SURE, on a 0–255 scale")
    figure.axes[0].legend(markerscale=2)
    return figure


def summed_spectrum(filters: Array, side: int = 33) -> Array:
    """Of (rows, columns, channels, filters), with zero frequency in the middle."""
    magnitudes = np.abs(np.fft.fft2(filters, (side, side), axes=(0, 1)))
    return np.fft.fftshift(magnitudes.sum(axis=(2, 3)))


def spectra(records: list[Record], samples: str) -> Figure:
    sigma = max(grouped(records, "sigma"))
    runs = grouped(records, "sigma", "seed")[sigma, 0]
    # The first weights depend on the seed alone. A share of a study may lack one of the two kinds.
    starts = {run.cell["sharing"]: run.details["first_filters"] for run in runs}
    shared, changing = (starts.get(way, []) for way in COLOURS)
    untrained = shared + changing
    titles = ["shared"] * len(shared) + [f"changing\nt = {t + 1}" for t in range(len(changing))]
    sizes, columns = _some_sizes(runs), len(untrained)
    figure, grid = panels(1 + len(sizes), columns, 0.75 * WIDTH / columns, sharex=True, sharey=True)
    figure.set_figheight(figure.get_figheight() + 1)
    placed = list(zip(grid[0], untrained, strict=True))
    for run in (run for run in runs if run.cell["samples"] in sizes):
        first = len(shared) if run.cell["sharing"] == "changing" else 0
        row = grid[1 + sizes.index(run.cell["samples"]), first:]
        placed += zip(row, run.details["filters"], strict=False)
    for axes, filters in placed:
        spectrum = summed_spectrum(np.array(filters))
        spectrum /= spectrum.max()
        image = axes.imshow(spectrum, vmin=0, vmax=1, extent=(-0.5, 0.5, -0.5, 0.5), origin="lower")
        label = f"{spectrum.flat[spectrum.size // 2]:.2f}"
        axes.text(-0.44, -0.42, label, size=9, bbox={"color": "white", "pad": 1})
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title, size=10)
        axes.set(xticks=(-0.4, 0, 0.4), yticks=(-0.4, 0, 0.4))
    for axes, label in zip(
        grid[:, 0], ["untrained", *(f"{samples}: {x}" for x in sizes)], strict=True
    ):
        axes.set_ylabel(label)
    figure.supxlabel(f"cycles per pixel, on both axes; σ = {sigma:g}", size=10)
    figure.colorbar(image, ax=grid, label="summed magnitude over its largest", aspect=40)
    return figure


def _panel_for_each_sigma(
    records: list[Record], height: float
) -> tuple[Figure, list[tuple[Any, list[Record]]]]:
    by_sigma = grouped(records, "sigma")
    figure, grid = panels(-(-len(by_sigma) // 2), min(len(by_sigma), 2), height)
    for axes, sigma in zip(grid.flat, by_sigma, strict=False):
        axes.set_title(f"σ = {sigma:g}")
    for axes in grid.flat[len(by_sigma) :]:
        axes.remove()
    return figure, list(zip(grid.flat, by_sigma.values(), strict=False))


def _some_sizes(records: list[Record]) -> list[int]:
    sizes = sorted(grouped(records, "samples"))
    places = np.linspace(0, len(sizes) - 1, min(len(sizes), MOST_SIZES))
    return [sizes[round(place)] for place in places]


def _per_image(records: list[Record], name: str) -> Array:
    return np.concatenate([record.details["images"][name] for record in records])
