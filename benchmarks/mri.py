"""The shipped MRI model beside ISTA-Net+, on simulated k-space. Needs the bench extra."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
import torch

import tfunroll
from benchmarks.common import data_argument
from benchmarks.mri_peers import IstaNetPlus
from tfunroll.evaluation.mri import scored
from tfunroll.io.mri import list_scans, open_scan, read_mask
from tfunroll.restore.mri.slices import Slice, read_slice
from tfunroll.types import Array


def measure(method: Callable[[Array], Array], full: Slice, mask: Array) -> tuple[float, float]:
    """The PSNR of the magnitude, and the seconds."""
    kspace, start = full.kspace * mask, time.perf_counter()
    image = method(kspace)
    seconds = time.perf_counter() - start
    magnitude = np.abs(image) if np.iscomplexobj(image) else image
    return scored(full.plain, full.plain, magnitude).scores["psnr"], seconds


@click.command()
@data_argument
def main(data: Path) -> None:
    mask = read_mask(data / "mri/masks/radial_20.npy", (256, 256))
    methods: dict[str, Callable[[Array], Array]] = {
        "zero-filled": lambda y: Slice(y).plain,
        "ours": lambda y: tfunroll.reconstruct_mri(y, mask).image,
        "ours, unchecked": lambda y: tfunroll.reconstruct_mri(y, mask, fallback=False).image,
    }
    for dtype in (torch.float32, torch.bfloat16):
        peer = IstaNetPlus(data / "peers/net_params_200.pkl", dtype)
        methods[f"ISTA-Net+ {dtype}"] = partial(lambda p, y: p.reconstruct(y[0], mask), peer)
    for name in ("brain_ixi/test", "knee/test", "brain_istanet"):
        slices = [read_slice(open_scan(path), 0) for path in list_scans(data / "mri" / name)]
        for title, method in methods.items():
            scores, seconds = np.transpose([measure(method, full, mask) for full in slices])
            click.echo(f"{name}, {title}: {scores.mean():.2f} dB, {np.median(seconds):.3f} s")


if __name__ == "__main__":
    main()
