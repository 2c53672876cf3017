"""Training on undersampled k-space alone, against training on the images behind it."""

import tempfile
from pathlib import Path
from statistics import fmean

import click
import numpy as np

import tfunroll
from benchmarks.common import data_argument
from tfunroll.evaluation.mri import mri_trials
from tfunroll.io.mri import list_scans, open_scan, to_images
from tfunroll.restore.mri.slices import Slice, read_slice, resized
from tfunroll.simulate.masks import as_mask

SIDES = 128, 128
"""The centre of k-space, so that a step takes a quarter of the time."""


def slices(folder: Path) -> list[Slice]:
    stored = (read_slice(open_scan(path), 0) for path in list_scans(folder))
    return [Slice(resized(each.kspace, SIDES), is_image=True) for each in stored]


@click.command()
@data_argument
@click.option("--steps", default=800, show_default=True)
@click.option("--mask", default="poisson:25", show_default=True)
def main(data: Path, steps: int, mask: str) -> None:
    """Both train on whole slices of brain_ixi/train. SSDU sees one fixed mask for each."""
    training, test = (slices(data / "mri/brain_ixi" / name) for name in ("train", "test"))
    rng = np.random.default_rng(1)
    images = [to_images(each.kspace) for each in training]
    scans = [each.kspace * as_mask(mask, SIDES, rng) for each in training]
    supervised = {"mask": mask, "sigma": 0, "coils": 1, "patch_size": SIDES[0]}
    for loss, arrays, options in (("mse", images, supervised), ("ssdu", scans, {})):
        with tempfile.TemporaryDirectory() as out:
            model = tfunroll.fit(
                arrays, task="mri", loss=loss, steps=steps, out=out, verbose=False, **options
            )
        trials = [trial.scores for trial in mri_trials(model, test, mask, 0)]
        before, after = (fmean(each[name] for each in trials) for name in ("input_psnr", "psnr"))
        click.echo(f"{loss}: {after:.2f} dB, from {before:.2f} zero-filled")


if __name__ == "__main__":
    main()
