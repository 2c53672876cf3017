"""`tfunroll.deblur` for volumes."""

import itertools
import math
import os
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import numpy as np
import scipy.ndimage

from tfunroll.errors import InputError
from tfunroll.io.psfs import normalised_psf, read_psf
from tfunroll.models.boxes import Box, Window, boxes, run_in_boxes
from tfunroll.models.folder import Model, volume_model
from tfunroll.models.presets import FAINTEST_NOISE
from tfunroll.models.richardson_lucy import (
    Descent,
    Detector,
    VolumeBlur,
    descend,
    reach_of,
    refitted,
)
from tfunroll.models.volumes import VolumeDeconvolver
from tfunroll.noise.description import Noise, WhiteNoise
from tfunroll.noise.detector import detector_of
from tfunroll.planes import as_volumes
from tfunroll.restore.page_noise import measure_noise, spread_out
from tfunroll.restore.pages import Page
from tfunroll.restore.progress import progress_bar
from tfunroll.restore.result import Result, overall_sigma
from tfunroll.restore.rounding import conserving_round
from tfunroll.risk.measurement import MeasurementRisk, summarise_measurements
from tfunroll.risk.plane import IDENTITY, SURE
from tfunroll.risk.probes import random_signs
from tfunroll.risk.report import Risk, with_rounding
from tfunroll.simulate.kernels import Kernel
from tfunroll.simulate.optics import Optics
from tfunroll.types import Array, Example

BOX_VOXELS = 6_000_000
"""With the unknown zone around it, each takes about 130 bytes."""
FARTHEST_HAZE = 24, 32, 32
"""Boxes overlap by no more for its sake. What comes from beyond is light from an open border."""
PROBE_STEP = 0.15


def deconvolve(
    image: Array,
    kernel: Kernel | Optics,
    sigma: float | None,
    wraps: bool,
    model: Model,
    axes: tuple[int | None, int | None, int],
    progress: bool,
) -> Result:
    """`axes` are those of the channels, of the stack and of depth."""

    def volumes_of(array: Array) -> list[Array]:
        return [x for volume in as_volumes(array, *axes) for x in np.moveaxis(volume, -1, 0)]

    volumes = volumes_of(image)
    place = _depth_place(image, axes)
    psf, network = _psf_of(kernel, volumes[0], place), volume_model(VolumeDeconvolver, model)
    restored = image.astype(np.result_type(image.dtype, np.float32))
    solvers, noises = [], []
    with progress_bar("deconvolving", image.size, progress) as bar:
        for volume, view in zip(volumes, volumes_of(restored), strict=True):
            if volume.min() == volume.max():
                continue
            noise, detector = _noise_of(volume, with_rounding(sigma, image))
            noises.append(noise)
            solvers.append(_Solver(network, volume, psf, wraps, detector))
            solvers[-1].fill(view, bar.update)

    def risk() -> Risk:
        return summarise_measurements([x.assess(y) for x, y in zip(solvers, noises, strict=True)])

    stored = _in_type_if_it_fits(restored, image.dtype, volumes_of)
    return Result(stored, overall_sigma(sigma, tuple(noises)), tuple(noises), risk, kernel=psf)


def _depth_place(image: Array, axes: tuple[int | None, int | None, int]) -> int:
    """Which of a volume's three axes is depth. Channels that are not named come after the rest."""
    *others, depth = (None if axis is None else axis % image.ndim for axis in axes)
    return min(sum(axis not in others for axis in range(depth or 0)), 2)


def _psf_of(kernel: Kernel | Optics, volume: Array, depth_place: int) -> Array:
    """(depth, rows, columns)."""
    if isinstance(kernel, Optics):
        return kernel.psf(volume.shape)
    if isinstance(kernel, str | os.PathLike):
        return read_psf(Path(kernel))
    return normalised_psf(kernel, depth_place)


def _noise_of(volume: Array, sigma: float | None) -> tuple[Noise, Detector]:
    planes = np.array(
        spread_out([plane for plane in volume if plane.min() < plane.max()] or [volume[0]])
    )
    found = [] if sigma is not None else measure_noise([Page(x[..., None], None) for x in planes])
    if found and found[0].profile:
        noise, detector = found[0], detector_of(found[0].profile, planes)
    else:
        noise, detector = WhiteNoise(sigma or 0.0), Detector(0.0, (sigma or 0.0) ** 2, 0.0)
    darkest = float(scipy.ndimage.uniform_filter(planes.astype(np.float32), (1, 5, 5)).min())
    if darkest < -3 * noise.sigma:  # These are not amounts of light, and may stay negative.
        detector = Detector(0.0, noise.sigma**2, darkest)
    faintest = FAINTEST_NOISE * float(planes.std(dtype=float) or volume.std(dtype=float))
    return noise, replace(detector, read=max(detector.read, faintest**2 - noise.sigma**2))


@dataclass
class _Solver:
    network: VolumeDeconvolver
    volume: Array
    psf: Array
    wraps: bool
    detector: Detector
    iterations: int | None = None
    """The first box chooses them for all, so that none is sharper than its neighbour."""

    def __post_init__(self) -> None:
        # Light is counted in a unit that keeps its squares within float32.
        gain, read, self.dark = astuple(self.detector)
        self.unit = max(float(self.volume.max()) - self.dark, math.sqrt(read))
        self.detector = Detector(gain / self.unit, read / self.unit**2, 0.0)
        haze = np.minimum(reach_of(self.psf, 0.8), FARTHEST_HAZE)
        self.reach = np.maximum(haze, 2 * reach_of(np.square(self.psf), 0.9) + 8).tolist()
        self.boxes = boxes(self.volume.shape, self.reach, BOX_VOXELS)
        self.boxes.sort(key=lambda box: -self.volume[box.written][::2, ::2, ::2].std(dtype=float))
        if self.wraps and len(self.boxes) > 1:
            raise InputError(f"only volumes of up to {BOX_VOXELS:,} voxels can wrap around")

    def fill(self, view: Array, done: Callable[[int], object]) -> None:
        view[...] = 0
        recorded = inside = stray = 0.0
        for box in self.boxes:
            light = self._light(box)
            scene, descent = self._solve(light, self._blur(light))
            view[box.read] += scene * box.fading(self.reach)
            recorded += light[box.kept].sum(dtype=float)
            inside += (scene * descent.coverage)[box.kept].sum(dtype=float)
            stray += descent.stray[box.kept].sum(dtype=float)
            done(box.size)
        # All light that was recorded came from the result, or else from beyond the borders.
        wanted = recorded - stray
        view *= self.unit * (wanted / inside if min(wanted, inside) > 0 else 1)
        view += self.dark

    def assess(self, noise: Noise) -> MeasurementRisk:
        """As for a plane, but for noise that differs from voxel to voxel."""
        sums, rng = np.zeros(3), np.random.default_rng(1)
        for box in self.boxes:
            light = self._light(box)
            blur, variance = self._blur(light), self.detector.variance(light)
            probe = np.sqrt(variance) * random_signs(light.shape, rng)
            solved = (self._solve(x, blur) for x in (light, light + PROBE_STEP * probe))
            predicted, moved = (blur.forward(scene) + descent.stray for scene, descent in solved)
            terms = np.square(predicted - light), probe * (moved - predicted) / PROBE_STEP, variance
            sums += [x[box.kept].sum(dtype=float) * self.unit**2 for x in terms]
        (rss, covariance, power), count = sums.tolist(), self.volume.size
        if not noise.sigma or noise.tolerance > 0.5 or noise.kind == "correlated":
            reason = "the noise is too faint or too correlated to measure the error by"
            return MeasurementRisk(count, rss, reason=reason)
        # An estimated σ unsettles SURE, and hardly the identity; but only SURE sees a poor fit.
        sure, slack = rss - power + 2 * covariance, 2 * max(noise.tolerance, 0.01) * power
        method, error = (SURE, sure) if sure > covariance + slack else (IDENTITY, covariance)
        if error <= 0:
            return MeasurementRisk(count, rss, reason="the error is too small to measure")
        return MeasurementRisk(count, rss, method, error, count * covariance / power, noise.sigma)

    def _light(self, box: Box) -> Array:
        return np.asarray((self.volume[box.read] - np.float64(self.dark)) / self.unit, np.float32)

    def _blur(self, light: Array) -> VolumeBlur:
        return VolumeBlur(self.psf, light.shape, self.wraps)

    def _solve(self, light: Array, blur: VolumeBlur) -> tuple[Array, Descent]:
        descent, self.iterations = descend(light, blur, self.detector, self.iterations)

        def inputs_in(window: Window) -> Example:
            fields = descent._asdict().items()
            return {name: x[(..., *window)] if x.ndim > 2 else x for name, x in fields}

        estimate = run_in_boxes(self.network, inputs_in, np.empty_like(light))
        return refitted(estimate, descent, light, blur, self.detector, self.iterations), descent


def _in_type_if_it_fits(
    restored: Array, dtype: np.dtype, volumes_of: Callable[[Array], list[Array]]
) -> Array:
    """Light gathers where it came from, and to clip it there would lose it."""
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    if not np.isfinite(peak := float(restored.max())):
        raise InputError("the result is not finite: the model is damaged or σ is absurd")
    if peak > limits.max - 1 or float(restored.min()) < limits.min:
        return restored
    if dtype.kind != "f":
        for plane in itertools.chain(*volumes_of(restored)):
            whole = np.floor(plane)
            plane[...] = (
                whole
                + np.asarray(conserving_round((plane - whole).astype("float32")[..., None]))[..., 0]
            )
    return restored.astype(dtype, copy=False)
