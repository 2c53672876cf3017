"""Default settings on pictures with real noise: the gain, and how good the error estimate is."""

from pathlib import Path

import click
import numpy as np

import tfunroll
from benchmarks.common import data_argument, read_folder
from tfunroll.evaluation.trials import PEAK, psnr
from tfunroll.types import Array

SETS = {
    "fmd": "microscopy/fmd",
    "camera": "images/camera_noise",
    "phone": "images/phone_noise",
    "w2s": "microscopy/w2s/val",
}


def pairs(folder: Path) -> list[tuple[Array, Array]]:
    """W2S's pictures were stretched one by one, so its references get the noisy frames' scale."""
    found = list(zip(read_folder(folder / "noisy"), read_folder(folder / "clean"), strict=True))
    if "w2s" not in folder.parts:
        return found
    return [(y, np.polyval(np.polyfit(x.ravel(), y.ravel(), 1), x)) for y, x in found]


def accuracy(risks: list[tfunroll.risk.Risk], truths: list[float | None]) -> str:
    rows = [
        (risk.psnr - truth, risk.interval[0] <= truth <= risk.interval[1])
        for risk, truth in zip(risks, truths, strict=True)
        if risk.psnr and risk.interval and truth
    ]
    if not rows:
        return "no figures"
    misses, held = np.transpose(rows)
    return (
        f"{len(rows)} figures, off by {np.abs(misses).mean():.2f} dB on average, from "
        f"{misses.min():+.2f} to {misses.max():+.2f}; {held.sum():.0f} intervals hold it"
    )


@click.command()
@data_argument
@click.argument("names", nargs=-1, type=click.Choice(list(SETS)))
@click.option("--model", default="denoise", show_default=True)
def main(data: Path, names: tuple[str, ...], model: str) -> None:
    """Run the named sets, or all of them."""
    for name in names or SETS:
        noisy, clean = zip(*pairs(data / SETS[name]), strict=True)
        results = [tfunroll.denoise(picture, model=model) for picture in noisy]
        before, after = (
            np.array([psnr(x, truth, PEAK) for x, truth in zip(pictures, clean, strict=True)])
            for pictures in (noisy, [result.image for result in results])
        )
        risks = [result.risk for result in results]
        click.echo(
            f"{name}, {len(noisy)} pictures: {before.mean():.2f} -> {after.mean():.2f} dB, "
            f"least gain {min(after - before):.2f}\n"
            f"  against the reference: {accuracy(risks, list(after))}"
        )
        if name == "fmd":
            # Each scene has four captures, which do not share the reference's drift.
            repeated = (
                tfunroll.denoise(x, model=model, repeat=noisy[at ^ 1]) for at, x in enumerate(noisy)
            )
            click.echo(f"  against a repeat: {accuracy(risks, [x.risk.psnr for x in repeated])}")


if __name__ == "__main__":
    main()
