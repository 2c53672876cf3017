"""python -m benchmarks.volumes denoising|motion|deconvolution DATA, or scale

Volumes against BM4D and Richardson–Lucy. It needs `bm4d`, `psfmodels` and `nibabel`. Times are
CPU seconds, with the noise estimated by tfunroll and known to the peers.
"""

import itertools
import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import click
import nibabel
import numpy as np
import scipy.fft
import scipy.signal
import tifffile
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

import tfunroll
from benchmarks.common import data_argument, planes, run_python
from tfunroll.evaluation.trials import psnr
from tfunroll.types import Array

CROP = 32, 80, 80
WIDEFIELD = tfunroll.Optics(1.4, 0.52, 1.515, (0.25, 0.1, 0.1))
MOST_ITERATIONS = 1000

model_option = click.option("--model", help="A folder to use in place of the shipped model.")
peers_option = click.option("--peers/--no-peers", default=True)


@click.group()
def main() -> None:
    pass


def volumes(data: Path) -> Iterator[tuple[str, Array, tuple[slice, ...]]]:
    """Each scaled so that its central crop, which is also given, reaches 1."""
    names = "pollen", "embryo", "beads", "grid"
    stacks = {x: tifffile.imread(data / f"microscopy/volumes/{x}.tif") for x in names}
    stacks["ch2"] = np.asarray(nibabel.load(data / "mri/original/ch2.nii.gz").dataobj).T  # type: ignore[attr-defined]
    for name, stack in stacks.items():
        starts = np.maximum(np.subtract(stack.shape, CROP) // 2, 0)
        window = tuple(slice(at, at + n) for at, n in zip(starts, CROP, strict=True))
        yield name, stack.astype(np.float32) / stack[window].max(), window


def timed(function: Callable[[], Array]) -> tuple[Array, float]:
    start = time.process_time()
    return function(), time.process_time() - start


def with_bm4d(noisy: Array, photons: int | None) -> Array:
    """Counts go through Anscombe's transform, and back by Mäkitalo and Foi's unbiased inverse."""
    import bm4d

    if not photons:
        return np.asarray(bm4d.bm4d(noisy, 0.1))
    d = np.maximum(bm4d.bm4d(2 * np.sqrt(noisy * photons + 3 / 8), 1.0), 1.2247)
    counts = d**2 / 4 + 1.5**0.5 * (1 / (4 * d) + 5 / (8 * d**3)) - 11 / (8 * d**2) - 1 / 8
    return np.asarray(counts / photons)


@main.command()
@data_argument
@model_option
@peers_option
def denoising(data: Path, model: str | None, peers: bool) -> None:
    """White noise of a tenth of the peak, and 30 photons at the peak."""
    print("volume noise | planes, volume, its estimate, BM4D in dB | ours, BM4D in seconds")
    rows = []
    for (name, whole, window), photons in itertools.product(volumes(data), (None, 30)):
        clean, rng = whole[window], np.random.default_rng(0)
        noisy = rng.poisson(clean * photons) / photons if photons else rng.normal(clean, 0.1)
        alone = tfunroll.denoise(noisy, stack_axis=0).image
        tfunroll.denoise(noisy[:2], model=model, depth_axis=0)
        start = time.process_time()
        result = tfunroll.denoise(noisy, model=model, depth_axis=0, progress=False)
        seconds = time.process_time() - start
        peer, theirs = timed(partial(with_bm4d, noisy, photons)) if peers else (noisy, np.nan)
        scores = [psnr(x, clean, 1) for x in (alone, result.image, peer)]
        scores.insert(2, result.risk.psnr or np.nan)
        rows.append([*scores, seconds, theirs])
        print(name, "photon" if photons else "white", np.round(rows[-1], 2), result.risk.interval)
    print("mean", np.mean(rows, axis=0).round(2))


@main.command()
@data_argument
@model_option
def motion(data: Path, model: str | None) -> None:
    """The gain over plane by plane at σ = 25, and how much of a flash is in the next frames."""
    photographs = [x[100:300, 100:300, 0].astype(float) for x in planes(data, "bsd68")[:48]]
    rng, count = np.random.default_rng(0), 12
    films = {"unrelated": np.reshape([x[:96, :96] for x in photographs], (-1, count, 96, 96))}
    for speed in 0, 1, 3, 8:
        films[f"{speed} pixels a frame"] = np.array(
            [[x[:96, speed * t :][:, :96] for t in range(count)] for x in photographs[:4]]
        )
    restore = partial(tfunroll.denoise, model=model, stack_axis=0, depth_axis=1, progress=False)
    for name, clean in films.items():
        noisy = rng.normal(clean, 25)
        alone = tfunroll.denoise(noisy.reshape(-1, 96, 96), stack_axis=0).image.reshape(clean.shape)
        triples = zip(restore(noisy).image, alone, clean, strict=True)
        print(name, np.round([psnr(a, x, 255) - psnr(b, x, 255) for a, b, x in triples], 2))
    still = np.random.default_rng(0).normal(films["0 pixels a frame"][:2, :, 24:72, 24:72], 25)
    before, spot = restore(still, 25).image, np.s_[..., 21:27, 21:27]
    for height in 1, 2, 4, 10:
        flashed = still.copy()
        flashed[:, 6][spot] += 25 * height
        shares = (restore(flashed, 25).image - before)[spot].mean(axis=(0, 2, 3)) / (25 * height)
        print(f"a 6x6 flash of {height}σ: {shares[6]:.0%} kept, {shares[[5, 7]].max():.1%} leaked")


def richardson_lucy(measured: Array, psf: Array, border: str) -> Iterator[Array]:
    """Its iterates, with a scene that is dark beyond the borders, mirrored there, or wraps."""
    margins = [0 if border == "wrap" else taps // 2 for taps in psf.shape]
    grid = [
        scipy.fft.next_fast_len(n + m, True) for n, m in zip(measured.shape, margins, strict=True)
    ]
    widths = [((g - n) // 2, (g - n + 1) // 2) for g, n in zip(grid, measured.shape, strict=True)]
    window = tuple(slice(at, at + n) for (at, _), n in zip(widths, measured.shape, strict=True))
    centred = np.zeros(grid, np.float32)
    places = [(np.arange(k) - k // 2) % n for k, n in zip(psf.shape, grid, strict=True)]
    np.add.at(centred, np.ix_(*places), psf)
    response = scipy.fft.rfftn(centred)
    conjugate = response.conj()

    def filtered(values: Array, by: Array) -> Array:
        return np.asarray(scipy.fft.irfftn(scipy.fft.rfftn(values) * by, grid))

    mode = "symmetric" if border == "mirror" else "constant"
    padded, seen = (np.pad(np.float32(x), widths, mode) for x in (measured, measured * 0 + 1))  # type: ignore[call-overload]
    scene, pace = seen * padded.mean(), seen / np.maximum(filtered(seen, conjugate), 1e-6)
    while True:
        scene *= pace * filtered(padded / np.maximum(filtered(scene, response), 1e-9), conjugate)
        yield np.maximum(scene, 1e-12, out=scene)[window]


def best_iterate(iterates: Iterator[Array], clean: Array) -> tuple[float, int, float]:
    """The PSNR, the iteration and the seconds until then. Scoring is not timed."""
    best, seconds = (-np.inf, 0, 0.0), 0.0
    for count in range(1, MOST_ITERATIONS + 1):
        estimate, more = timed(partial(next, iterates))
        seconds += more
        best = max(best, (psnr(estimate, clean, 1), count, seconds))
        if count > 1.3 * best[1] + 5:
            break
    return best


def blurred_volumes(data: Path) -> Iterator[tuple[str, Array, Array, Array]]:
    """The name, the truth, the noiseless measurement and the PSF."""
    names = "actual", "data", "kernel"
    bars, given, psf = (tifffile.imread(data / f"microscopy/epfl/bars_{x}.tif") for x in names)
    bars, psf = bars / bars.max(), psf / psf.sum()
    yield "bars", bars, given * (bars.sum() / given.sum()), psf
    yield (
        "bars, blurred anew",
        bars,
        np.abs(scipy.signal.fftconvolve(bars, psf)[16:48, 32:96, 32:96]),
        psf,
    )
    psf = WIDEFIELD.psf((16, 32, 32))
    for name, whole, window in volumes(data):
        yield name, whole[window], np.abs(scipy.signal.fftconvolve(whole, psf, "same")[window]), psf


@main.command()
@data_argument
@model_option
@peers_option
def deconvolution(data: Path, model: str | None, peers: bool) -> None:
    """Crops of blurred volumes, so light comes from beyond them, at two counts of photons."""
    print("volume photons | input, ours, Richardson–Lucy in dB | ours, its seconds | its best")
    rows = []
    for (name, clean, blurred, psf), peak in itertools.product(blurred_volumes(data), (100, 2000)):
        gain = blurred.max() / peak
        measured = gain * np.random.default_rng(0).poisson(blurred / gain).astype(np.float32)
        restore = partial(tfunroll.deblur, kernel=psf, model=model, depth_axis=0, progress=False)
        restore(measured[:4, :16, :16])
        ours, seconds = timed(lambda: restore(measured).image)  # noqa: B023
        borders = ("dark", "mirror", "wrap") if peers else ()
        runs = [(*best_iterate(richardson_lucy(measured, psf, x), clean), x) for x in borders]
        best, count, theirs, border = max(runs, default=(np.nan, 0, np.nan, ""))
        rows.append([psnr(measured, clean, 1), psnr(ours, clean, 1), best, seconds, theirs])
        light = f"light {ours.sum() / clean.sum():.3f}"
        print(name, peak, np.round(rows[-1], 2), count, border, light, flush=True)
    print("mean", np.mean(rows, axis=0).round(2))


@main.command()
@data_argument
@click.argument("output", type=Path)
def picture(data: Path, output: Path) -> None:
    """The manual's picture: the embryo as two simulated microscopes would record it."""
    whole, rng = (
        tifffile.imread(data / "microscopy/volumes/embryo.tif") / 255,
        np.random.default_rng(0),
    )
    psf, part = WIDEFIELD.psf((16, 32, 32)), np.s_[40:64]
    noisy = rng.poisson(30 * whole[part]) / 30
    hazy = rng.poisson(3000 * np.abs(scipy.signal.fftconvolve(whole, psf, "same")[part])) / 3000
    result = tfunroll.denoise(noisy, depth_axis=0)
    panels = {
        "Few photons": noisy,
        "Plane by plane": tfunroll.denoise(noisy, stack_axis=0).image,
        "Denoised with depth": result.image,
        "Its error map": result.risk.error_map,
        "Widefield": hazy,
        "Deconvolved": tfunroll.deblur(hazy, psf, depth_axis=0).image,
        "Original": whole[part],
        "True error of denoising": gaussian_filter((result.image - whole[part]) ** 2, (0, 4, 4))
        ** 0.5,
    }
    figure = Figure((11, 7.2), layout="constrained")
    for axes, (title, volume) in zip(figure.subplots(2, 4).flat, panels.items(), strict=True):
        assert volume is not None
        is_error = "error" in title
        views = np.vstack([volume[12], np.full((2, volume.shape[2]), np.nan), volume[:, 56]])
        axes.imshow(views, "magma" if is_error else "gray", vmin=0, vmax=0.04 if is_error else 0.7)
        scored = not is_error and title != "Original"
        axes.set_title(title + f", {psnr(volume, whole[part], 1):.1f} dB" * scored)
        axes.set_axis_off()
    figure.savefig(output, dpi=100, pil_kwargs={"quality": 90})


_LARGE = """
import sys, numpy as np, tfunroll
depth, rng = int(sys.argv[2]), np.random.default_rng(0)
waves = 200 + 100 * np.outer(*2 * [np.sin(np.arange(1024) / 9)])
stack = np.array([rng.poisson(waves + z).astype(np.uint16) for z in range(depth)])
if sys.argv[1] == "denoise":
    tfunroll.denoise(stack, depth_axis=0)
else:
    tfunroll.deblur(stack, tfunroll.Optics(1.4, 0.52, 1.515, (0.25, 0.1, 0.1)), depth_axis=0)
"""


@main.command()
@click.argument("task", type=click.Choice(["denoise", "deblur"]))
@click.argument("depths", type=int, nargs=-1)
def scale(task: str, depths: tuple[int, ...]) -> None:
    """The time and memory of 16-bit stacks of so many 1024x1024 planes."""
    for depth in depths:
        before = os.times().children_user + os.times().children_system
        _, gigabytes = run_python("-c", _LARGE, task, depth)
        seconds = os.times().children_user + os.times().children_system - before
        print(f"{task} {depth}x1024x1024: {seconds:.0f} CPU seconds, {gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
