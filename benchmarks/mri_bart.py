"""BART's ESPIRiT and ℓ₁-wavelet reconstruction, as its manual composes them."""

import subprocess
import time
from pathlib import Path

import numpy as np

from benchmarks.mri_cases import Case
from tfunroll.restore.mri.acquisition import off_grid
from tfunroll.restore.mri.slices import resized
from tfunroll.types import Array

ITERATIONS, DEFAULT_ITERATIONS = 100, 30


class Bart:
    """Calibrates once, in `folder`. `seconds` counts its processes alone."""

    def __init__(self, case: Case, folder: Path) -> None:
        self.folder, self.case = folder, case
        self.seconds, self.flags = 0.0, ""
        kspace, self.sides = case.kspace, case.truth.shape
        calibration = case.options.get("calibration", kspace)
        self.unmixing = np.eye(len(kspace))
        if "noise" in case.options:
            self.unmixing = np.linalg.cholesky(np.cov(case.options["noise"]))
            kspace = calibration = np.tensordot(np.linalg.inv(self.unmixing), kspace, 1)
        if "trajectory" in case.options:
            self._grid_centre(kspace, case.options["trajectory"])
        else:
            self._write("kspace", np.moveaxis(kspace, 0, -1)[:, :, None])
            self._write("centre", np.moveaxis(resized(calibration, self.sides), 0, -1)[:, :, None])
        if len(kspace) == 1:
            self._write("maps", np.ones(self.sides))
        else:
            self.seconds += self._run(f"ecalib -m {case.sets} centre maps")

    def reconstruct(self, weight: float, iterations: int = ITERATIONS) -> tuple[Array, float]:
        """The coils' root sum of squares, and the seconds with those of calibrating."""
        command = f"pics -S -l1 -r {weight} -i {iterations} {self.flags} kspace maps image"
        seconds = self.seconds + self._run(command)
        maps = self._read("maps").reshape(*self.sides, -1, self.case.sets)
        coils = np.sum(maps * self._read("image").reshape(*self.sides, 1, -1), axis=-1)
        image = np.linalg.norm(coils @ self.unmixing.T, axis=-1)
        if self.flags:
            # Its NUFFT has another normalisation, so it gets the best gain.
            image *= np.vdot(image, self.case.truth) / np.vdot(image, image)
        return image, seconds

    def _grid_centre(self, kspace: Array, trajectory: Array) -> None:
        cells = np.pad(trajectory * self.sides, [(0, 0), (0, 0), (0, 1)])
        self._write("trajectory", cells.T)
        self._write("kspace", kspace.T[None])
        near = np.abs(cells).max(axis=-1) < 16
        self._write("near", cells[near].T)
        self._write("few", kspace[:, near].T[None, :, None])
        # A thinned spiral has no full centre, so ESPIRiT fails on the plain inverse NUFFT.
        self.seconds += self._run("nlinv -N -i 10 -t near few low_image low_maps")
        self.seconds += self._run("resize -c 0 32 1 32 low_maps cropped_maps")
        self.seconds += self._run("fmac low_image cropped_maps small")
        self.seconds += self._run("fft -u 3 small low")
        self.seconds += self._run("resize -c 0 {} 1 {} low centre".format(*self.sides))
        # With our density weights it converges in far fewer iterations.
        weights = off_grid(kspace, trajectory, self.sides, None).sampling.weights
        self._write("weights", np.sqrt(weights).reshape(kspace.shape[1:]).T[None])
        self.flags = "-e -t trajectory -p weights"

    def _run(self, command: str) -> float:
        start = time.perf_counter()
        subprocess.run(["bart", *command.split()], cwd=self.folder, check=True, capture_output=True)
        return time.perf_counter() - start

    def _write(self, name: str, values: Array) -> None:
        sizes = " ".join(map(str, values.shape))
        (self.folder / f"{name}.hdr").write_text(f"# Dimensions\n{sizes}\n")
        np.complex64(values).T.tofile(self.folder / f"{name}.cfl")

    def _read(self, name: str) -> Array:
        sizes = (self.folder / f"{name}.hdr").read_text().splitlines()[1].split()
        values = np.fromfile(self.folder / f"{name}.cfl", np.complex64)
        return values.reshape(list(map(int, sizes)), order="F")
