"""Batches of frames and their measurements."""

import functools

import numpy as np

from tfunroll.evaluation.speech import CHUNK, noisy_measurements
from tfunroll.io.frames import Frames
from tfunroll.training.recipe import Recipe
from tfunroll.types import Array

LOUDNESS_POWER = 0.7
"""Loud frames hold most of the error, so a frame is drawn as often as its energy to this power."""


class Batches:
    """With `recipe.samples`, epochs of that many fixed frames, whose noise is drawn once.

    Otherwise frames are cut at any offset, with fresh noise.
    """

    def __init__(self, frames: Frames, matrix: Array, recipe: Recipe, seed: int) -> None:
        self.frames = frames
        self.matrix = matrix
        self.size = recipe.batch_size
        self.sigma = recipe.sigma or 0.0
        self.seed = seed
        self.fixed = frames.spread(recipe.samples) if recipe.samples else None
        self.odds = np.cumsum(frames.energies**LOUDNESS_POWER)
        self._order = functools.lru_cache(2)(self._shuffled)

    def batch(self, step: int) -> dict[str, Array]:
        batch = self._fresh(step) if self.fixed is None else self._of_epoch(step)
        return {name: np.asarray(values, np.float32) for name, values in batch.items()}

    def _fresh(self, step: int) -> dict[str, Array]:
        rng, length = np.random.default_rng([self.seed, 0, step]), self.matrix.shape[1]
        signal = self.frames.samples.reshape(-1)
        chosen = np.searchsorted(self.odds, rng.uniform(0, self.odds[-1], self.size))
        starts = chosen * length + rng.integers(-length // 2, length // 2, self.size)
        frames = signal[starts.clip(0, len(signal) - length)[:, None] + np.arange(length)]
        measurements = rng.normal(frames @ self.matrix.T, self.sigma)
        return {"frames": frames, "measurements": measurements}

    def _of_epoch(self, step: int) -> dict[str, Array]:
        assert self.fixed is not None
        epochs, places = np.divmod(step * self.size + np.arange(self.size), len(self.fixed))
        chosen = np.array(
            [self._order(epoch)[at] for epoch, at in zip(epochs, places, strict=True)]
        )
        frames = self.frames.samples[self.fixed[chosen]]
        return {"frames": frames, "measurements": self._measurements[chosen]}

    @functools.cached_property
    def _measurements(self) -> Array:
        assert self.fixed is not None
        chunks = np.split(self.fixed, range(CHUNK, len(self.fixed), CHUNK))
        sensing = self.matrix, self.sigma
        return np.concatenate(
            [noisy_measurements(self.frames.samples, x, *sensing) for x in chunks]
        )

    def _shuffled(self, epoch: int) -> Array:
        assert self.fixed is not None
        return np.random.default_rng([self.seed, 1, epoch]).permutation(len(self.fixed))
