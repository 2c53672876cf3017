"""What scanners produce, each case made from a fully sampled scan that serves as its truth."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import finufft
import numpy as np
import scipy.io

from tfunroll.io.mri import open_scan, to_kspace
from tfunroll.simulate.masks import as_mask, centre
from tfunroll.simulate.scanner import complex_noise
from tfunroll.types import Array


@dataclass(frozen=True)
class Case:
    name: str
    coils: Array
    """The true images, (coils, rows, columns)."""
    kspace: Array
    options: dict[str, Any] = field(default_factory=dict)
    """For `reconstruct_mri`."""
    sets: int = 1
    """Of maps, for BART. tfunroll is not told."""

    @property
    def truth(self) -> Array:
        return np.linalg.norm(self.coils, axis=0)


def lines(width: int, step: int, calibration: int = 24) -> Array:
    mask = np.zeros(width, bool)
    mask[width // 2 % step :: step] = True
    mask[centre(width, calibration)] = True
    return mask


def unit_peak(images: Array) -> Array:
    return np.asarray(images / np.linalg.norm(images, axis=0).max(), np.complex64)


def folded(images: Array, width: int) -> Array:
    """As a field of view of `width` columns would show them."""
    result = np.zeros((*images.shape[:-1], width), images.dtype)
    columns = (np.arange(images.shape[-1]) - images.shape[-1] // 2 + width // 2) % width
    np.add.at(result.T, columns, images.T)
    return result


def cartesian(data: Path) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    brain, head = (
        unit_peak(open_scan(data / "mri/original" / name).images(0))
        for name in ("full.cfl", "T2_single_channel.mat")
    )
    full, width = to_kspace(brain), brain.shape[-1]
    yield Case("Ordinary, 4x", brain, full * lines(width, 4))
    small = unit_peak(folded(brain, 120))
    for step in (2, 4):
        yield Case(f"Folded over, {step}x", small, to_kspace(small) * lines(120, step), sets=2)
    reference = {"calibration": full[..., centre(width, 24)]}
    yield Case("Separate calibration, 4x", brain, full * lines(width, 4, 0), reference)
    noise = complex_noise(full.shape, rng)
    yield Case("Noisy, 2x", brain, (full + 0.05 * noise) * lines(width, 2))
    # Neighbouring coils correlate by 0.8, and their levels span a factor of 4.
    apart = np.abs(np.subtract.outer(*[np.arange(len(full))] * 2))
    mixing = np.geomspace(0.5, 2, len(full))[:, None] * np.linalg.cholesky(0.8**apart)
    mixing = np.asarray(0.03 * mixing / np.sqrt(np.sum(mixing**2) / len(full)), np.complex64)
    correlated = (full + np.tensordot(mixing, noise, 1)) * lines(width, 3)
    yield Case("Correlated noise, 3x", brain, correlated)
    scan = {"noise": mixing @ complex_noise((len(full), 2048), rng)}
    yield Case("The same, with a noise scan", brain, correlated, scan)
    partial = np.arange(width) >= 3 * width // 8
    yield Case("Partial Fourier, 5/8", brain, full * partial)
    yield Case("Partial Fourier, 5/8 and 2x", brain, full * partial * lines(width, 2))
    yield Case("3-D: a Poisson disc, 6x", brain, full * as_mask("poisson:17", full.shape[1:], rng))
    for title, images in {"One coil": head, "Eight coils": brain}.items():
        for kind in ("random-lines", "equispaced-lines", "poisson"):
            mask = as_mask(f"{kind}:25", images.shape[1:], np.random.default_rng(0))
            yield Case(f"{title}, {kind}:25", images, to_kspace(images) * mask)
    for path in sorted((data / "mri/body_complex").glob("*.npy")):
        body = unit_peak(np.load(path)[None])
        mask = as_mask("random-lines:33", body.shape[1:], rng)
        yield Case("Body with its phase, 3x", body, to_kspace(body) * mask)


def non_cartesian(data: Path) -> Iterator[Case]:
    brain = unit_peak(open_scan(data / "mri/original/full.cfl").images(0))
    angles = np.pi * np.arange(48)[:, None] / 48
    spokes = np.linspace(-0.5, 0.5, 460, endpoint=False) * np.exp(1j * angles)
    trajectory = np.stack([spokes.real, spokes.imag], axis=-1)
    samples = finufft.nufft2d2(*_angles(trajectory), brain.astype(complex, order="C"), isign=-1)
    kspace = samples.reshape(-1, *spokes.shape) / np.sqrt(brain[0].size)
    yield Case("Radial, 48 spokes", brain, kspace, _along(trajectory, brain))

    stored = scipy.io.loadmat(data / "mri/non_cartesian/spiral.mat")
    # The inner half of each arm, which spares BART minutes. All 60 arms tile a grid of 187.
    inner = np.abs(stored["k"][:, 0]) < 0.25
    arms, kspace = 2 * stored["k"][inner].T, stored["data"][inner].T.astype(complex, order="C")
    trajectory = np.stack([arms.real, arms.imag], axis=-1)
    images = _inverted(kspace, trajectory, stored["w"][inner].T, (180, 180))
    peak = np.linalg.norm(images, axis=0).max()
    options = _along(trajectory[::3], images)
    yield Case("Measured spiral, 3x", unit_peak(images), kspace[:, ::3] / peak, options)


def _along(trajectory: Array, images: Array) -> dict[str, Any]:
    return {"trajectory": trajectory, "shape": images.shape[1:]}


def _angles(trajectory: Array) -> tuple[Array, Array]:
    down, across = np.ascontiguousarray(2 * np.pi * trajectory.reshape(-1, 2).T, float)
    return down, across


def _inverted(kspace: Array, trajectory: Array, density: Array, shape: tuple[int, int]) -> Array:
    """Each coil's weighted least-squares image, by steepest descent."""
    angles, root = _angles(trajectory), np.sqrt(np.prod(shape))
    residual, weights = kspace.reshape(len(kspace), -1), density.ravel()
    images = np.zeros((len(kspace), *shape), complex)
    for _ in range(8):
        direction = finufft.nufft2d1(*angles, residual * weights, shape, isign=1, eps=1e-4) / root
        change = finufft.nufft2d2(*angles, direction, isign=-1, eps=1e-4) / root
        length = np.sum(np.abs(direction) ** 2) / np.sum(weights * np.abs(change) ** 2)
        images, residual = images + length * direction, residual - length * change
    return images
