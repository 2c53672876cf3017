"""Trained symmetric units: the path-sparsity surrogate against the true degrees of freedom."""

import itertools
from collections.abc import Iterator
from functools import partial
from statistics import fmean

import keras
import numpy as np
from keras import ops
from matplotlib.figure import Figure

from tfunroll.layers.symmetric import SymmetricConv2D, SymmetricDense
from tfunroll.theory.path_sparsity import dof_surrogate
from tfunroll.training.corpus import Corpus
from tfunroll.training.images.patches import Patches
from tfunroll.training.images.supervised import Supervised
from tfunroll.training.recipe import Recipe
from tfunroll.types import Array
from train.study.cases import pull_back
from train.study.records import Cell, Record, grouped, scores_of
from train.study.report import Report, with_spread
from train.study.size_figures import COLOURS, panels

SIDE = 8
ITERATIONS = 4
BATCH = 128
STEPS = 1500
RATE = 3e-3
UNITS = {
    "dense-32": partial(SymmetricDense, 32),
    "dense-128": partial(SymmetricDense, 128),
    "convolution-8": partial(SymmetricConv2D, 8),
}
"""Named by their rows or filters."""


def measure(cell: Cell, seed: int, training: Corpus, test: Corpus, steps: int | None) -> Record:
    keras.utils.set_random_seed(seed)
    unit, steps = UNITS[cell["unit"]](iterations=ITERATIONS), steps or STEPS
    shape = (BATCH, SIDE**2) if isinstance(unit, SymmetricDense) else (BATCH, SIDE, SIDE, 1)
    recipe = Recipe(batch_size=BATCH, patch_size=SIDE)

    def pairs(corpus: Corpus) -> Iterator[tuple[Array, ...]]:
        patches = Patches(corpus, Supervised(cell["sigma"], False), recipe, seed)
        for example in map(patches.batch, itertools.count()):
            yield tuple(example[name].reshape(shape) / 255 for name in ("measurement", "clean"))

    model = keras.Sequential([unit])
    model.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(RATE, steps)), "mse")
    model.fit(pairs(training), steps_per_epoch=steps, shuffle=False, verbose=0)

    noisy, clean = next(pairs(test))
    found, dof = dof_surrogate(unit, noisy), _jacobian_traces(unit, noisy)
    scores = {
        "psnr": -10 * np.log10(np.mean(np.square(unit(noisy) - clean), dtype=float)),
        "dof": dof.mean(),
        "surrogate": found.surrogate.mean(),
        "error": np.abs(found.surrogate - dof).mean(),
        "incoherence": found.incoherence,
        "bound": np.median(found.bound),
    }
    details = {"dof": dof.tolist(), "surrogate": found.surrogate.tolist()}
    return Record(
        cell, seed, {"learning_rate": RATE}, {name: float(x) for name, x in scores.items()}, details
    )


def _jacobian_traces(unit: keras.Layer, patches: Array) -> Array:
    """Exactly, from a copy of each patch for each of its pixels."""
    copies = ops.convert_to_tensor(patches.repeat(SIDE**2, axis=0))
    pixels = np.tile(np.eye(SIDE**2, dtype=np.float32), (len(patches), 1)).reshape(copies.shape)
    _, rows = pull_back(unit, copies, ops.convert_to_tensor(pixels))
    return (ops.convert_to_numpy(rows) * pixels).reshape(len(patches), -1).sum(axis=1)


def present(records: list[Record], report: Report) -> None:
    if not records:
        return
    caption = (
        f"Each dot is a test patch of {SIDE}x{SIDE} pixels at σ = {records[0].cell['sigma']:g}, "
        f"after {ITERATIONS} iterations. The bound is the median over the patches."
    )
    report.figure("surrogate", "Path sparsity of symmetric units", caption, _figure(records))
    columns = {
        "psnr": ("PSNR, dB", ".2f"),
        "dof": ("DOF", ".1f"),
        "surrogate": ("surrogate", ".1f"),
        "error": ("mean absolute error", ".1f"),
        "incoherence": ("μ", ".2f"),
        "bound": ("bound", ".1e"),
    }
    rows = [
        {"unit": unit}
        | {title: with_spread(scores_of(runs, x), form) for x, (title, form) in columns.items()}
        for unit, runs in grouped(records, "unit").items()
    ]
    report.table("Symmetric units", rows)


def _figure(records: list[Record]) -> Figure:
    units = grouped(records, "unit")
    figure, (row,) = panels(1, len(units), 3.2)
    for axes, (unit, runs) in zip(row, units.items(), strict=True):
        dof, surrogate = (np.ravel([run.details[x] for run in runs]) for x in ("dof", "surrogate"))
        axes.scatter(dof, surrogate, 10, COLOURS["shared"], alpha=0.6, lw=0)
        axes.axline((dof.mean(), dof.mean()), slope=1, color="black", lw=0.8, label="equal")
        mu, bound = (fmean(scores_of(runs, name)) for name in ("incoherence", "bound"))
        axes.set_title(f"{unit}\nμ = {mu:.2f}, bound = {bound:.2g}", size=10)
        axes.set_xlabel(f"true DOF, of {SIDE**2}")
    row[0].set_ylabel("surrogate DOF")
    row[0].legend()
    return figure
