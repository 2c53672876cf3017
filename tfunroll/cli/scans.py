"""Reconstructing one MRI file, a few slices at a time."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

import tfunroll
from tfunroll.cli.files import Job
from tfunroll.cli.records import combined, record_of
from tfunroll.errors import InputError
from tfunroll.io.mri import (
    Hints,
    Scan,
    open_scan,
    open_sensitivities,
    open_trajectory,
    read_mask,
    with_calibration,
    write_images,
)
from tfunroll.io.mri.scan import counted
from tfunroll.restore.mri.sensitivities import virtual_coils
from tfunroll.restore.mri.slices import read_slice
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
    calibration: Path | None
    calibration_variable: str | None
    trajectory: Path | None
    trajectory_variable: str | None
    shape: tuple[int, int] | None

    @property
    def also_read(self) -> list[Path]:
        paths = self.mask, self.sensitivities, self.calibration, self.trajectory
        return [path for path in paths if path]

    def run(self, job: Job) -> dict[str, Any]:
        scan = self._opened(job.source)
        given_mask = given_maps = None
        if self.mask or self.mask_variable:
            if scan.samples:
                raise InputError("it is non-Cartesian, so it has no grid for a mask")
            given_mask = read_mask(
                self.mask or job.source, scan.shape[2:], self.mask_variable, self.mask_centring
            )
        if self.sensitivities or self.sensitivities_variable:
            given_maps = open_sensitivities(
                self.sensitivities or job.source,
                scan.shape,
                self.sensitivities_variable,
                volumes=scan.volumes,
                readout=scan.readout,
            )
        needs_maps = given_maps is None and scan.shape[1] > 1
        reconstruct = partial(
            tfunroll.reconstruct_mri,
            model=self.model,
            sigma=self.sigma,
            noise=scan.noise,
            phase_reference=_phase_reference(scan) if needs_maps and len(scan) > 1 else None,
        )
        images = np.empty((len(scan), *(scan.crop or scan.shape[2:])), np.complex64)
        rates, is_classical = np.zeros(len(scan)), np.zeros(len(scan), bool)

        def fill(index: int) -> dict[str, Any]:
            inputs, rates[index] = _measured(scan, index, given_mask)
            if given_maps:
                inputs["sensitivities"] = given_maps(index)
            elif needs_maps and scan.calibration:
                reference = scan.calibration(index)
                inputs["calibration"] = reference if np.any(reference) else None
            result = reconstruct(**inputs)
            images[index] = scan.cropped(result.image)
            is_classical[index] = result.solver == "classical"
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
        notes = [f"{rate:.2f} samples a pixel" if scan.samples else sampling]
        if classical := int(is_classical.sum()):
            notes.append(f"{counted(classical, 'slice')} filled in by the classical solver")
        return {
            "shape": images.shape,
            "coils": scan.shape[1],
            "sampled": rate,
            "voxel_size": scan.voxel_size,
            "assumptions": [*scan.assumptions, *notes],
        } | combined([records[index] for index in filled] or records)

    def _opened(self, source: Path) -> Scan:
        trajectory = None
        if self.trajectory or self.trajectory_variable:
            trajectory = open_trajectory(self.trajectory or source, self.trajectory_variable)
        scan = open_scan(source, self.hints, trajectory, self.shape)
        if self.calibration or self.calibration_variable:
            return with_calibration(scan, self.calibration or source, self.calibration_variable)
        return scan


def _measured(scan: Scan, index: int, given_mask: Array | None) -> tuple[dict[str, Any], float]:
    """A slice as arguments of `reconstruct_mri`, and its samples a pixel: 0 if it is blank."""
    if scan.samples:
        samples = scan.samples(index)
        rate = samples.kspace[0].size / math.prod(scan.shape[2:])
        return vars(samples) | {"shape": scan.shape[2:]}, rate * samples.kspace.any()
    measured = read_slice(scan, index)
    mask = measured.acquired if given_mask is None else measured.acquired & given_mask
    return {"kspace": measured.kspace, "mask": mask}, mask.mean() * measured.kspace.any()


def _phase_reference(scan: Scan) -> Array | None:
    """The combination of coils that holds the most signal over the first volume."""
    slices = len(scan) // scan.volumes
    centres = []
    for index in range(slices)[slices // 2 % (step := math.ceil(slices / 8)) :: step]:
        kspace = scan.samples(index).kspace if scan.samples else scan.kspace(index)
        flat = kspace.reshape(len(kspace), -1)
        centres.append(flat[:, np.argsort(np.abs(flat).max(axis=0))[-1024:]])
    strongest = np.hstack(centres)
    return virtual_coils(strongest)[:, 0] if strongest.any() else None
