"""The tf.data pipeline: batch t depends on the seed and on t alone, so a run resumes exactly."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from tfunroll.simulate.noise import Normal
from tfunroll.training.corpus import Corpus
from tfunroll.training.files import size_of
from tfunroll.training.images.objective import Objective
from tfunroll.training.recipe import Recipe
from tfunroll.types import Array, Tensor

ROUND_PIXELS = 1 << 22
"""Patches are cut in rounds of about this many pixels, which bounds memory for any folder."""
ROUND_BYTES = 64 << 20


def stateless_normal(seed: int, step: Tensor) -> Normal:
    """Draws that depend only on the seed, the step and how many came before in that step."""
    draws = itertools.count(seed << 8)
    return lambda shape: tf.random.stateless_normal(
        shape, tf.stack([tf.constant(next(draws), tf.int64), tf.cast(step, tf.int64)])
    )


class Patches:
    """Random patches of a corpus, in batches that are all grey or all colour."""

    def __init__(self, corpus: Corpus, objective: Objective, recipe: Recipe, seed: int) -> None:
        self.corpus = corpus
        self.objective = objective
        self.recipe = recipe
        self.seed = seed
        sides = [min(planes[0].shape[:2]) for planes in corpus.sample]
        side = min(recipe.patch_size, sorted(sides)[len(sides) // 2])
        self.side = max(side - side % objective.side_multiple, objective.side_multiple)
        self.round_steps = math.ceil(ROUND_PIXELS / (recipe.batch_size * recipe.patch_size**2))
        # Decoding a round's files must take far less time than training on its patches.
        file_bytes = np.mean([size_of(planes) for planes in corpus.sample])
        self.round_files = min(len(corpus), max(4, int(ROUND_BYTES / file_bytes)))
        self.file_order = np.random.default_rng([seed, 0]).permutation(len(corpus))

    def dataset(self, first_step: int = 0) -> tf.data.Dataset:
        """The objective's training examples, endlessly, starting with those of `first_step`."""
        shape = (self.recipe.batch_size, self.side, self.side, None)
        batches = tf.data.Dataset.from_generator(
            lambda: self._batches(first_step), output_signature=tf.TensorSpec(shape, tf.float32)
        )
        return (
            # A whole round is in hand while the next one's files are decoded.
            batches.prefetch(self.round_steps)
            .enumerate(first_step)
            .map(
                lambda step, patches: self.objective.example(
                    patches, stateless_normal(self.seed, step)
                ),
                num_parallel_calls=tf.data.AUTOTUNE,
            )
            .prefetch(4)
        )

    def _batches(self, first_step: int) -> Iterator[Array]:
        first_round, skip = divmod(first_step, self.round_steps)
        rounds = map(self._round, itertools.count(first_round))
        return itertools.islice(itertools.chain.from_iterable(rounds), skip, None)

    def _round(self, number: int) -> Iterator[Array]:
        count, part = self.round_steps * self.recipe.batch_size, number
        if samples := self.recipe.samples:
            # A fixed set is cut again, part by part, from the same seeds.
            parts = math.ceil(samples / count)
            part = number % parts
            count = len(range(part, samples, parts))
        patches = self._cut(part, count)

        rng = np.random.default_rng([self.seed, 1, number])
        shuffled = [patches[index] for index in rng.permutation(len(patches))]
        queues = {
            channels: itertools.cycle([patch for patch in shuffled if patch.shape[-1] == channels])
            for channels in {patch.shape[-1] for patch in patches}
        }
        for _ in range(self.round_steps):
            queue = queues[patches[rng.integers(len(patches))].shape[-1]]
            batch = np.array(list(itertools.islice(queue, self.recipe.batch_size)), np.float32)
            yield batch if samples else self.objective.augment(batch, rng)

    def _cut(self, part: int, count: int) -> list[Array]:
        """`count` patches, spread evenly over the next files in turn."""
        rng = np.random.default_rng([self.seed, 2, part])
        files = min(self.round_files, count)
        order = itertools.cycle(np.roll(self.file_order, -part * files))
        usable = (
            planes
            for planes in self.corpus.read(order)
            if planes and min(planes[0].shape[:2]) >= self.side
        )
        return [
            self._patch(planes[rng.integers(len(planes))], rng)
            for position, planes in zip(range(files), usable, strict=False)
            for _ in range(position, count, files)
        ]

    def _patch(self, plane: Array, rng: np.random.Generator) -> Array:
        top, left, turn = rng.integers([*(np.array(plane.shape[:2]) - self.side + 1), 8])
        patch = plane[top : top + self.side, left : left + self.side]
        patch = patch[:: -1 if turn & 1 else 1, :: -1 if turn & 2 else 1]
        return (patch.swapaxes(0, 1) if turn & 4 and self.objective.may_transpose else patch).copy()
