"""MRI as it comes from the scanner, under default settings, beside BART. Needs Debian's `bart`."""

import functools
import tempfile
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import click
import numpy as np
import scipy.ndimage

import tfunroll
from benchmarks.common import best, data_argument
from benchmarks.mri_bart import DEFAULT_ITERATIONS, Bart
from benchmarks.mri_cases import Case, cartesian, non_cartesian
from tfunroll.evaluation.mri import scored
from tfunroll.io.mri import to_images, to_kspace
from tfunroll.restore.mri.acquisition import off_grid
from tfunroll.restore.mri.reconstruction import MriResult
from tfunroll.restore.mri.samplings import grid_radii
from tfunroll.restore.mri.sensitivities import virtual_coils
from tfunroll.types import Array

METHODS = "Zero-filled", "BART", "tfunroll"
HEADINGS = (
    "Case",
    *METHODS,
    "Seconds: BART",
    f"BART, {DEFAULT_ITERATIONS} iterations",
    "tfunroll",
    "Estimated less true PSNR",
    "Map's correlation",
    "Classical",
)


def scores(case: Case, image: Array) -> Array:
    """Of the magnitude: PSNR, PSNR inside the object, and SSIM."""
    truth = case.truth
    error = (np.abs(image) - truth) ** 2
    psnrs = (-10 * np.log10(each.mean()) for each in (error, error[truth > 0.1]))
    return np.array([*psnrs, scored(truth, truth, np.abs(image)).scores["ssim"]])


def zero_filled(case: Case) -> Array:
    if "trajectory" not in case.options:
        return np.linalg.norm(to_images(case.kspace), axis=0)
    scan = off_grid(case.kspace, case.options["trajectory"], case.options["shape"], None)
    return np.linalg.norm(scan.sampling.gridded(scan.samples), axis=0)


def tuned_bart(case: Case) -> tuple[Array, list[float]]:
    """Each score at its best weight, and the seconds with many iterations and with the default."""
    with tempfile.TemporaryDirectory() as folder:
        bart, tried, times = Bart(case, Path(folder)), {}, []

        def run(rung: int) -> Array:
            if rung not in tried:
                image, seconds = bart.reconstruct(0.004 * 2.5**rung)
                tried[rung] = scores(case, image)
                times.append(seconds)
            return tried[rung]

        # The ladder is climbed both ways for as long as either PSNR gains.
        for step in (1, -1):
            rung = 0
            while abs(rung) < 6 and (run(rung + step) > run(rung) + 0.05)[:2].any():
                rung += step
        quick = bart.reconstruct(0.004, DEFAULT_ITERATIONS)[1]
    return np.max(list(tried.values()), axis=0), [min(times), quick]


def estimate_check(case: Case, result: MriResult, reference: Array) -> list[float]:
    """How far off the estimated PSNR is, and how well the map follows the smoothed error."""
    if result.risk.rmse is None or result.risk.error_map is None:
        return [np.nan, np.nan]
    full = to_kspace(case.coils)
    if "trajectory" in case.options:
        full *= grid_radii(case.truth.shape) <= 0.5
    everything = np.ones(case.truth.shape)
    truth = tfunroll.reconstruct_mri(full, everything, phase_reference=reference).image
    error = np.abs(result.image - truth) ** 2
    local = np.sqrt(scipy.ndimage.gaussian_filter(error, 4))
    correlation = np.corrcoef(local.ravel(), result.risk.error_map.ravel())[0, 1]
    return [10 * np.log10(error.mean() / result.risk.rmse**2), correlation]


def measured(case: Case, model: str) -> Array:
    reference = virtual_coils(case.coils)[:, 0]
    options: dict[str, Any] = case.options | {"model": model, "phase_reference": reference}
    reconstruct = functools.partial(tfunroll.reconstruct_mri, case.kspace, **options)
    results: list[MriResult] = []
    seconds = best(lambda: results.append(reconstruct()), repeats=1)
    theirs, their_seconds = tuned_bart(case)
    return np.array(
        [
            *scores(case, zero_filled(case)),
            *theirs,
            *scores(case, results[0].image),
            *their_seconds,
            seconds,
            *estimate_check(case, results[0], reference),
            results[0].solver == "classical",
        ]
    )


@click.command()
@data_argument
@click.argument("words", nargs=-1)
@click.option("--model", default="mri", help="A shipped name or a model folder.")
def main(data: Path, words: tuple[str, ...], model: str) -> None:
    """Runs the cases whose names hold one of WORDS, or all.

    BART is told how many sets of maps to use, and gets the best weight for the very slice that it
    is scored on. Each method's figures are PSNR / PSNR inside the object / SSIM.
    """
    click.echo(f"| {' | '.join(HEADINGS)} |\n{'|---' * len(HEADINGS)}|")
    offsets = []
    for name, cases in groupby(chain(cartesian(data), non_cartesian(data)), lambda x: x.name):
        if words and not any(word.lower() in name.lower() for word in words):
            continue
        rows = np.array([measured(case, model) for case in cases])
        figures, (*seconds, offset, correlation, _) = np.split(rows.mean(axis=0), [9])
        offsets += rows[:, -3].tolist()
        cells = [
            name,
            *("{:.2f} / {:.2f} / {:.3f}".format(*each) for each in figures.reshape(3, 3)),
            *(f"{each:.2f}" for each in seconds),
            *(["none"] * 2 if np.isnan(offset) else [f"{offset:+.2f}", f"{correlation:.2f}"]),
            f"{rows[:, -1].sum():.0f} of {len(rows)}",
        ]
        click.echo(f"| {' | '.join(cells)} |")
    click.echo(f"\nThe estimated PSNR is {np.nanmean(np.abs(offsets)):.2f} dB off on average.")


if __name__ == "__main__":
    main()
