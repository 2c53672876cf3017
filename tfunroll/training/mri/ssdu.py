"""Examples from undersampled k-space alone, by holding samples out: SSDU (Yaman et al. 2020)."""

from dataclasses import dataclass

import numpy as np
import scipy.ndimage

from tfunroll.restore.mri.sensitivities import estimate_sensitivities, regridded
from tfunroll.restore.mri.slices import Slice, resized
from tfunroll.training.mri.simulated import stacked
from tfunroll.types import Array

HELD_SHARES = 0.1, 0.35
"""Few enough that what is left looks like the mask that the network will meet."""


def with_sensitivities(stored: Slice) -> Array:
    """(2, coils, rows, columns): k-space of about unit peak in the image, and sensitivities."""
    kspace = stored.kspace / np.abs(stored.plain).max()
    several = len(kspace) > 1
    maps = estimate_sensitivities(kspace, stored.mask) if several else np.ones_like(kspace)
    return np.array([kspace, maps], np.complex64)


@dataclass(frozen=True)
class SsduSplitter:
    """Splits each slice's samples into the network's input and the loss's target."""

    sides: tuple[int, int]

    def batch(self, slices: list[Array], rng: np.random.Generator) -> dict[str, Array]:
        coils = max(each.shape[1] for each in slices)
        examples = [self._example(kspace, maps, coils, rng) for kspace, maps in slices]
        return stacked(examples)

    def _example(
        self, kspace: Array, maps: Array, coils: int, rng: np.random.Generator
    ) -> dict[str, Array]:
        if kspace.shape[1:] != self.sides:
            # One size for all, so that the network is traced once. The field of view stays.
            maps = regridded(maps, self.sides)
            kspace = resized(kspace, self.sides)
        kspace, maps = (np.pad(x, [(0, coils - len(x)), (0, 0), (0, 0)]) for x in (kspace, maps))
        sampled = Slice(kspace).mask
        density = scipy.ndimage.gaussian_filter(sampled.astype(np.float32), 3)
        # Where every sample was taken there is nothing to learn, and the phase is read from there.
        chance = rng.uniform(*HELD_SHARES) * np.minimum(2 * (1 - density), 1)
        held = sampled & (rng.random(_independent(sampled)) < chance)
        # Each held sample stands for the missing ones around it.
        weights = held * (1 - density) / np.maximum(density * chance, 1e-3)
        example = {"kspace": kspace, "mask": sampled & ~held, "sensitivities": maps}
        return example | {"weights": weights, "sigma": np.zeros(())}


def _independent(sampled: Array) -> tuple[int, ...]:
    """The shape of what is held out as one: whole lines if lines were acquired, else samples."""
    rows, columns = sampled.max(axis=1), sampled.max(axis=0)
    if not np.array_equal(sampled, np.outer(rows, columns)):
        return sampled.shape
    return (len(rows), 1) if rows.mean() < columns.mean() else (1, len(columns))
