"""Default settings on blurs that are not exact: photographed shake, and simulated cameras."""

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
from tfunroll.simulate.degradations import convolved, misjudged
from tfunroll.simulate.kernels import as_kernel
from tfunroll.simulate.sensors import as_bytes, as_jpeg
from tfunroll.types import Array

INNER = np.s_[20:-20, 20:-20]
GAMMA = 2.2


def aligned_psnr(image: Array, truth: Array) -> float:
    """Levin et al.'s pictures are shifted by fractions of a pixel."""
    image, truth = np.asarray(image[..., 0], float), truth[..., 0]
    shift = phase_cross_correlation(
        truth[INNER], image[INNER], upsample_factor=20, normalization=None
    )[0]
    moved = scipy.fft.ifft2(scipy.ndimage.fourier_shift(scipy.fft.fft2(image), shift)).real
    return psnr(moved[INNER], truth[INNER], PEAK)


def photographed(data: Path, model: str) -> list[tuple[float, float]]:
    folder, scores = data / "images/levin09", []
    for path in sorted((folder / "blurred").iterdir()):
        scene, shake = path.stem.split("_")
        (sharp,) = read_planes(next((folder / "sharp").glob(f"{scene}.*")))
        kernel = np.load(data / f"kernels/levin09/k{shake[-1]}.npy")[::-1, ::-1]
        (blurred,) = read_planes(path)
        restored = tfunroll.deblur(blurred, kernel, model=model).image
        scores.append((aligned_psnr(blurred, sharp), aligned_psnr(restored, sharp)))
    return scores


def simulated(data: Path, images: str, model: str, fault: str) -> list[tuple[float, float]]:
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
        restored = tfunroll.deblur(given, kernel, model=model).image
        scores.append((psnr(given, truth, PEAK), psnr(restored, truth, PEAK)))
    return scores


@click.command()
@data_argument
@click.option("--model", default="deblur", show_default=True)
@click.option("--images", default="cbsd68", show_default=True)
def main(data: Path, model: str, images: str) -> None:
    """The simulations shake eight colour pictures, each by one of Levin's kernels."""
    cases = {
        "photographed shake": photographed(data, model),
        "in linear light, as JPEG": simulated(data, images, model, "gamma"),
        "the same, a stop overexposed": simulated(data, images, model, "blown"),
        "a misjudged kernel": simulated(data, images, model, "kernel"),
    }
    for name, scores in cases.items():
        before, after = np.transpose(scores)
        click.echo(
            f"{name}: {before.mean():.2f} -> {after.mean():.2f} dB, "
            f"least gain {min(after - before):.2f}"
        )


if __name__ == "__main__":
    main()
