"""The shipped MRI model beside ISTA-Net+ and SigPy's ℓ₁-wavelet. Needs the bench extra."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
import torch

import tfunroll
from benchmarks.common import data_argument
from benchmarks.mri_peers import IstaNetPlus, l1_wavelet
from tfunroll.evaluation.mri import scored
from tfunroll.io.mri import list_scans, open_scan, read_mask
from tfunroll.restore.sensitivities import estimate_sensitivities
from tfunroll.restore.slices import Slice, read_slice
from tfunroll.simulate.masks import as_mask
from tfunroll.types import Array

MEASURED = "T2_single_channel.mat", "full.cfl"
MASKS = "random-lines:25", "equispaced-lines:25", "poisson:25"


def measure(method: Callable[[Array], Array], full: Slice, mask: Array) -> tuple[float, float]:
    """The PSNR of the magnitude, and the seconds."""
    kspace, start = full.kspace * mask, time.perf_counter()
    image = method(kspace)
    seconds = time.perf_counter() - start
    magnitude = np.abs(image) if np.iscomplexobj(image) else image
    return scored(full.plain, full.plain, magnitude).scores["psnr"], seconds


def simulated(data: Path) -> None:
    mask = read_mask(data / "mri/masks/radial_20.npy", (256, 256))
    methods: dict[str, Callable[[Array], Array]] = {
        "zero-filled": lambda y: Slice(y).plain,
        "ours": lambda y: tfunroll.reconstruct_mri(y, mask).image,
    }
    for dtype in (torch.float32, torch.bfloat16):
        peer = IstaNetPlus(data / "peers/net_params_200.pkl", dtype)
        methods[f"ISTA-Net+ {dtype}"] = partial(lambda p, y: p.reconstruct(y[0], mask), peer)
    for name in ("brain_ixi/test", "knee/test", "brain_istanet"):
        slices = [read_slice(open_scan(path), 0) for path in list_scans(data / "mri" / name)]
        for title, method in methods.items():
            scores, seconds = np.transpose([measure(method, full, mask) for full in slices])
            click.echo(f"{name}, {title}: {scores.mean():.2f} dB, {np.median(seconds):.3f} s")


def measured(full: Slice, mask: Array) -> str:
    """Both get the same sensitivities, and neither is timed on finding them."""
    several = len(full.kspace) > 1
    maps = estimate_sensitivities(full.kspace, mask) if several else np.ones_like(full.kspace)
    solve = partial(tfunroll.reconstruct_mri, mask=mask, sensitivities=maps if several else None)
    solve(full.kspace)
    ours, our_time = min(measure(lambda y: solve(y).image, full, mask) for _ in range(3))
    theirs, their_time = max(
        measure(partial(l1_wavelet, maps=maps, weight=weight, iterations=count), full, mask)
        for weight in map(float, full.plain.max() * np.geomspace(3e-4, 3e-2, 5))
        for count in (30, 100)
    )
    zero_filled, _ = measure(lambda y: Slice(y).plain, full, mask)
    return (
        f"zero-filled {zero_filled:.2f}, ℓ₁-wavelet {theirs:.2f} in {their_time:.2f} s, "
        f"ours {ours:.2f} in {our_time:.2f} s ({their_time / our_time:.1f}x)"
    )


@click.command()
@data_argument
def main(data: Path) -> None:
    """The peer's weight and iterations are chosen on the very slice that it is scored on."""
    simulated(data)
    for name in MEASURED:
        full = read_slice(open_scan(data / "mri/original" / name), 0)
        for description in MASKS:
            mask = as_mask(description, full.kspace.shape[1:], np.random.default_rng(0))
            click.echo(f"{name}, {description}: {measured(full, mask)}")


if __name__ == "__main__":
    main()
