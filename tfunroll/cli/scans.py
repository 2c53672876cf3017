"""Reconstructing one MRI file, slice by slice."""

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
from tfunroll.types import Array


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
        records, rates = [], []
        for index in tqdm(range(len(scan)), unit="slice", leave=False, disable=None, delay=2):
            measured = read_slice(scan, index)
            maps = given_maps(index) if given_maps else _calibrated(scan, index)
            mask = _sampled(measured, given_mask)
            result = tfunroll.reconstruct_mri(
                measured.kspace, mask, self.model, sensitivities=maps, sigma=self.sigma
            )
            images[index] = measured.cropped(result.image)
            if measured.kspace.any():
                records.append(record_of(result, self.risk))
                rates.append(mask.mean())
        write_images(job.output, images, scan)
        rate = float(np.mean(rates or 1))
        sampling = "fully sampled" if rate == 1 else f"{min(rate, 0.999):.1%} sampled"
        return {
            "shape": images.shape,
            "coils": scan.shape[1],
            "sampled": rate,
            "voxel_size": scan.voxel_size,
            "assumptions": [*scan.assumptions, sampling],
        } | combined(records or [record_of(result, self.risk)])


def _sampled(measured: Slice, given: Array | None) -> Array:
    return measured.acquired if given is None else measured.acquired & given


def _calibrated(scan: Scan, index: int) -> Array | None:
    if scan.calibration is None or scan.shape[1] == 1:
        return None
    reference = scan.calibration(index)
    return estimate_sensitivities(reference, Slice(reference).mask)
