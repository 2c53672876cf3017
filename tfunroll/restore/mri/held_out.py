"""Hiding measured samples and predicting them, which tells how well a solver fills k-space in."""

import numpy as np
import scipy.spatial

from tfunroll.restore.mri.encoding import Encoding
from tfunroll.restore.mri.samplings import Cartesian, Sampling, grid_radii
from tfunroll.restore.mri.slices import boxes
from tfunroll.restore.mri.solvers import Solver
from tfunroll.types import Array

RINGS = 16
"""Out to half a cycle a pixel. The corners are one more."""
ONE_IN = 6
FEWEST_READOUTS = 3
SCREEN = 96
"""Solvers are first compared on this many frequencies a side, at a fraction of the cost."""


class Split:
    """Whole readouts are held out, evenly from the centre outwards."""

    def __init__(self, sampling: Sampling) -> None:
        self.sampling = sampling
        self.held = _held(sampling)
        labels, self._readouts = np.unique(sampling.readouts[self.held], return_inverse=True)
        self.suffices = len(labels) >= FEWEST_READOUTS and self.held.mean() < 0.6
        self.rings = _rings(sampling.radii[self.held])

    def predict(self, solver: Solver, encoding: Encoding, samples: Array) -> tuple[Array, Array]:
        """The images from the other samples, and each held one's squared error over all coils."""
        images = solver(encoding.subset(~self.held), samples[:, ~self.held])
        return images, np.sum(np.abs(encoding.forward(images) - samples)[:, self.held] ** 2, axis=0)

    def carried(self, misses: Array) -> Array:
        """For each held readout, the squared error of the missing samples that it stands for."""
        sampling = self.sampling
        area = np.bincount(_rings(grid_radii(sampling.shape)).ravel(), minlength=RINGS + 1)
        covered = np.bincount(_rings(sampling.radii), sampling.weights, RINGS + 1)
        # A trace for full rings, so that a trajectory that misses nothing is still judged.
        missing = np.maximum(area - covered, 1e-3 * area)
        weights = missing[self.rings] / np.bincount(self.rings)[self.rings]
        return np.bincount(self._readouts, weights * misses)


def is_outdone(model: Solver, other: Solver, encoding: Encoding, samples: Array) -> bool:
    """Whether `model` predicts held-out samples no better than `other` does."""
    rows, columns = encoding.sampling.shape
    if rows * columns > 2 * SCREEN**2:
        small, inside = encoding.centre((min(rows, SCREEN), min(columns, SCREEN)))
        if _loses(model, other, small, samples[:, inside]) is False:
            return False
    return bool(_loses(model, other, encoding, samples))


def _loses(model: Solver, other: Solver, encoding: Encoding, samples: Array) -> bool | None:
    """None if there is too little to tell by."""
    split = Split(encoding.sampling)
    if not split.suffices:
        return None
    ours, theirs = (split.carried(split.predict(x, encoding, samples)[1]) for x in (model, other))
    # One line near the centre can outweigh all the others by chance.
    return bool(ours.sum() >= theirs.sum() and np.mean(ours >= theirs) >= 0.5)


def _held(sampling: Sampling) -> Array:
    if isinstance(sampling, Cartesian) and (edge := _short_edge(sampling.mask)).any():
        return edge[sampling.mask]
    labels, members = np.unique(sampling.readouts, return_inverse=True)
    nearest = np.full(len(labels), np.inf)
    np.minimum.at(nearest, members, sampling.radii)
    order = np.argsort(nearest.round(3), kind="stable")
    if isinstance(sampling, Cartesian):
        # Nothing is missing in the fully sampled centre, and the network reads the phase there.
        full = np.min(grid_radii(sampling.shape)[~sampling.mask], initial=1)
        order = order[nearest[order] > full]
    step = int(np.clip(len(order) // 4, 3, ONE_IN))
    held = np.isin(members, order[::step])
    if isinstance(sampling, Cartesian) or not held.any():
        return held
    # A readout that repeats or mirrors a held one would give it away.
    cells = sampling.positions * sampling.shape
    tree = scipy.spatial.KDTree(np.concatenate([cells[held], -cells[held]]))
    near = np.isfinite(tree.query(cells, distance_upper_bound=0.1)[0])
    return (np.bincount(members, near) > 0.8 * np.bincount(members))[members]


def _short_edge(mask: Array) -> Array:
    """If most of what is missing is partial Fourier's doing, the samples next to that.

    Like the missing ones, they have mirror images to be told by, and no neighbours.
    """
    edge = np.zeros_like(mask)
    if mask.any():
        box, mirrored = boxes(mask)
        if np.sum(~mask[mirrored]) >= 2 * np.sum(~mask[box]):
            for axis, (part, whole) in enumerate(zip(box, mirrored, strict=True)):
                offsets = np.indices(mask.shape)[axis] - mask.shape[axis] // 2
                ends = np.array([part.start, part.stop - 1]) - mask.shape[axis] // 2
                short = ends[np.abs(ends).argmin()]
                width = min(abs(short) // 3, (whole.stop - whole.start) - (part.stop - part.start))
                edge |= np.abs(offsets - short) < width
    return edge & mask


def _rings(radii: Array) -> Array:
    return np.minimum(radii * (2 * RINGS), RINGS).astype(int)
