"""Hiding measured samples and predicting them: to choose a solver, and to estimate its error."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.ndimage

from tfunroll.io.mri import to_images, to_kspace
from tfunroll.restore.completion import Combination, Removal, completed
from tfunroll.restore.encoding import Encoding
from tfunroll.restore.mri_solvers import Solver
from tfunroll.restore.samplings import Cartesian, Sampling
from tfunroll.simulate.scanner import complex_noise
from tfunroll.types import Array

RINGS = 16
ONE_IN = 6
SCREEN = 64
"""Solvers are first compared on this many frequencies a side, at a fraction of the cost."""


def rings_of(radii: Array) -> Array:
    return np.minimum(radii * (2 * RINGS), RINGS).astype(int)


def grid_radii(shape: tuple[int, ...]) -> Array:
    down, across = (np.fft.fftshift(np.fft.fftfreq(side)) for side in shape)
    return np.hypot(down[:, None], across)


@dataclass(frozen=True, eq=False)
class Split:
    """Whole readouts are held out, evenly from the centre outwards."""

    sampling: Sampling

    @cached_property
    def held(self) -> Array:
        sampling = self.sampling
        labels, members = np.unique(sampling.readouts, return_inverse=True)
        nearest = np.full(len(labels), np.inf)
        np.minimum.at(nearest, members, sampling.radii)
        # Nothing is missing in the fully sampled centre, and solvers take the phase from there.
        full = -1.0
        if isinstance(sampling, Cartesian):
            full = np.min(grid_radii(sampling.shape)[~sampling.mask], initial=1)
        order = np.argsort(nearest.round(3), kind="stable")
        order = order[nearest[order] > full]
        step = min(ONE_IN, max(len(order) // 2, 2))
        return np.isin(members, order[step // 3 + 1 :: step]) & (len(order) > 2)

    @cached_property
    def rings(self) -> Array:
        return rings_of(self.sampling.radii[self.held])

    @cached_property
    def weights(self) -> Array:
        """For each held sample, how many of its ring's missing ones it stands for."""
        sampling = self.sampling
        area = np.bincount(rings_of(grid_radii(sampling.shape)).ravel(), minlength=RINGS + 1)
        covered = np.bincount(rings_of(sampling.radii), sampling.weights, RINGS + 1)
        return np.maximum(area - covered, 0)[self.rings] / np.bincount(self.rings)[self.rings]

    @cached_property
    def rest(self) -> Sampling:
        return self.sampling.subset(~self.held)

    def misses(self, solver: Solver, encoding: Encoding, samples: Array) -> Array:
        """The squared error of each held sample's prediction, over all coils."""
        images = solver(Encoding(self.rest, encoding.maps), samples[:, ~self.held])
        return np.sum(np.abs(encoding.forward(images) - samples)[:, self.held] ** 2, axis=0)


def ratio(model: Solver, other: Solver, encoding: Encoding, samples: Array) -> float:
    split = Split(encoding.sampling)
    if not split.weights.any():
        return 0
    ours, theirs = (split.weights @ split.misses(x, encoding, samples) for x in (model, other))
    return ours / theirs


def bootstrap(solver, encoding, samples, coils, removal, kept, sigma, combine):
    sampling, rng = encoding.sampling, np.random.default_rng(0)
    split = Split(sampling)
    misses = split.misses(solver, encoding, samples)
    counts = np.bincount(split.rings)
    seen = np.flatnonzero(counts)
    powers = np.bincount(split.rings, misses)[seen] / counts[seen]
    sigma = min(sigma, math.sqrt(powers[counts[seen] >= counts.max() / 4].min() / len(samples)))
    radii = grid_radii(sampling.shape)
    signal = np.maximum(powers - len(samples) * sigma**2, 0.02 * powers)
    reached = (radii <= sampling.radii.max()) & ~combine.padding
    spectrum = np.float32(np.sqrt(np.interp(radii * 2 * RINGS - 0.5, seen, signal)) * reached)
    images = solver(encoding, samples)
    detail = np.abs(to_images(to_kspace(images) * np.float32(np.minimum(radii / 0.25, 1) ** 2))) ** 2
    envelope = scipy.ndimage.gaussian_filter(detail, (0, 2, 2)) ** ENV
    envelope /= np.sqrt(np.mean(np.sum(envelope**2, axis=0)))
    texture = AMP * envelope * to_images(spectrum * complex_noise(images.shape, rng))
    staying = kept * sigma * sampling.noise_gain
    truth = encoding.spread(images + texture)
    truth += staying * to_images(reached * complex_noise(truth.shape, rng))
    simulated = sampling.forward(truth)
    simulated += math.sqrt(max(sigma**2 - staying**2, 0)) * complex_noise(samples.shape, rng)
    errors = np.abs(combine(completed(solver, encoding, simulated, removal)[0]) - combine(truth)) ** 2
    again = split.misses(solver, encoding, simulated)
    return errors, split.weights @ misses, split.weights @ again, split, sigma
ENV=.5
AMP=1
