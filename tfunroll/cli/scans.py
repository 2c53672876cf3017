"""Reconstructing one MRI file, a few slices at a time."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

import tfunroll
from tfunroll.cli.files import Job
from tfunroll.cli.records import combined, record_of
from tfunroll.io.mri import (
    Hints,
    Scan,
    open_scan,
    open_sensitivities,
    read_mask,
    write_images,
)
from tfunroll.restore.sensitivities import estimate_sensitivities
from tfunroll.restore.slices import Slice, read_slice
from tfunroll.runtime import THREADS
from tfunroll.types import Array

SAMPLES_AT_ONCE = 1 << 23
"""Slices are reconstructed side by side as long as they have no more samples than this in all."""


@dataclass(frozen=True)
class Request:
    """The options of `tfunroll mri` that apply to each file."""

    model: Any
    sigma: float | None
    risk: bool
    hints: Hints
    mask: Path | None
    mask_variable: str | None
    mask_centring: str | None
    sensitivities: Path | None
    sensitivities_variable: str | None

    def run(self, job: Job) -> dict[str, Any]:
        scan = open_scan(job.source, self.hints)
        given_mask = given_maps = None
        if self.mask or self.mask_variable:
            given_mask = read_mask(
                self.mask or job.source, scan.shape[2:], self.mask_variable, self.mask_centring
            )
        if self.sensitivities or self.sensitivities_variable:
            given_maps = open_sensitivities(
                self.sensitivities or job.source, scan.shape, self.sensitivities_variable
            )
        images = np.empty((len(scan), *(scan.crop or scan.shape[2:])), np.complex64)
        rates = np.zeros(len(scan))

        def fill(index: int) -> dict[str, Any]:
            measured = read_slice(scan, index)
            maps = given_maps(index) if given_maps else _calibrated(scan, index)
            mask = measured.acquired if given_mask is None else measured.acquired & given_mask
            result = tfunroll.reconstruct_mri(
                measured.kspace, mask, self.model, sensitivities=maps, sigma=self.sigma
            )
            images[index] = measured.cropped(result.image)
            rates[index] = mask.mean() * measured.kspace.any()
            return record_of(result, self.risk)

        # The first goes alone, as it loads the model and whatever of the file is not streamed.
        records, others = [fill(0)], range(1, len(scan))
        at_once = SAMPLES_AT_ONCE // math.prod(scan.shape[1:]) or 1
        with ThreadPoolExecutor(min(THREADS, at_once)) as pool:
            done = pool.map(fill, others)
            records += tqdm(
                done, total=len(others), unit="slice", leave=False, disable=None, delay=2
            )
        write_images(job.output, images, scan)
        filled = np.flatnonzero(rates)
        rate = float(rates[filled].mean()) if filled.size else 1.0
        sampling = "fully sampled" if rate == 1 else f"{min(rate, 0.999):.1%} sampled"
        return {
            "shape": images.shape,
            "coils": scan.shape[1],
            "sampled": rate,
            "voxel_size": scan.voxel_size,
            "assumptions": [*scan.assumptions, sampling],
        } | combined([records[index] for index in filled] or records)


def _calibrated(scan: Scan, index: int) -> Array | None:
    if scan.calibration is None or scan.shape[1] == 1:
        return None
    reference = scan.calibration(index)
    return estimate_sensitivities(reference, Slice(reference).mask)
