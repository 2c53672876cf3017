"""Default settings on blurs that are not exact: photographed shake, and simulated cameras."""

from functools import partial
from pathlib import Path

import click
import numpy as np
import scipy.fft
import scipy.ndimage
from skimage.registration import phase_cross_correlation

import tfunroll
from benchmarks.common import data_argument, planes
from tfunroll.evaluation.trials import PEAK, psnr
from tfunroll.io.sources import read_planes
from tfunroll.restore.blind import NO_BLUR, estimate_kernel
from tfunroll.simulate.degradations import convolved, misjudged
from tfunroll.simulate.kernels import as_kernel
from tfunroll.simulate.sensors import as_bytes, as_jpeg
from tfunroll.types import Array

INNER = np.s_[20:-20, 20:-20]
GAMMA = 2.2


def aligned_psnr(image: Array, truth: Array) -> float:
    """Of the mean channel. Levin et al.'s pictures are shifted, and so is any blind result."""
    image, truth = image.mean(axis=-1, dtype=float), truth.mean(axis=-1)
    shift = phase_cross_correlation(
        truth[INNER], image[INNER], upsample_factor=20, normalization=None
    )[0]
    moved = scipy.fft.ifft2(scipy.ndimage.fourier_shift(scipy.fft.fft2(image), shift)).real
    return psnr(moved[INNER], truth[INNER], PEAK)


def photographed(data: Path, model: str, blind: bool) -> list[tuple[float, float]]:
    folder, scores = data / "images/levin09", []
    for path in sorted((folder / "blurred").iterdir()):
        scene, shake = path.stem.split("_")
        (sharp,) = read_planes(next((folder / "sharp").glob(f"{scene}.*")))
        kernel = np.load(data / f"kernels/levin09/k{shake[-1]}.npy")[::-1, ::-1]
        (blurred,) = read_planes(path)
        restored = tfunroll.deblur(blurred, None if blind else kernel, model=model).image
        scores.append((aligned_psnr(blurred, sharp), aligned_psnr(restored, sharp)))
    return scores


def simulated(
    data: Path, images: str, model: str, fault: str, blind: bool = False
) -> list[tuple[float, float]]:
    rng, scores = np.random.default_rng(0), []
    for number, photo in enumerate(planes(data, images)[:8], 1):
        kernel = np.pad(as_kernel(data / f"kernels/levin09/k{number}.npy"), 3)
        sharp = photo[:296, :296].astype(np.float32) / 255
        if fault == "kernel":
            blurred = as_bytes(rng.normal(convolved(sharp, kernel), 0.006))
            kernel = misjudged(kernel, rng)
        else:
            light = sharp**GAMMA * (2 if fault == "blown" else 1)
            sharp, coded = (x.clip(0, 1) ** (1 / GAMMA) for x in (light, convolved(light, kernel)))
            blurred = as_jpeg(rng.normal(coded, 0.006), 90, rng)
        given, truth = np.rint(PEAK * blurred[INNER]).astype(np.uint8), PEAK * sharp[INNER]
        restored = tfunroll.deblur(given, None if blind else kernel, model=model).image
        score = aligned_psnr if blind else partial(psnr, peak=PEAK)
        scores.append((score(given, truth), score(restored, truth)))
    return scores


@click.command()
@data_argument
@click.option("--model", default="deblur", show_default=True)
@click.option("--images", default="cbsd68", show_default=True)
def main(data: Path, model: str, images: str) -> None:
    """The simulations shake eight colour pictures, each by one of Levin's kernels."""
    cases = {
        "photographed shake": photographed(data, model, blind=False),
        "the same, with no kernel": photographed(data, model, blind=True),
        "in linear light, as JPEG": simulated(data, images, model, "gamma"),
        "that, with no kernel": simulated(data, images, model, "gamma", blind=True),
        "the same, a stop overexposed": simulated(data, images, model, "blown"),
        "a misjudged kernel": simulated(data, images, model, "kernel"),
    }
    for name, scores in cases.items():
        before, after = np.transpose(scores)
        click.echo(
            f"{name}: {before.mean():.2f} -> {after.mean():.2f} dB, "
            f"least gain {min(after - before):.2f}"
        )
    sharp = planes(data, images)
    changed = sum(estimate_kernel(photo) is not NO_BLUR for photo in sharp)
    click.echo(f"with no kernel, {changed} of {len(sharp)} sharp pictures would be changed")


if __name__ == "__main__":
    main()
