"""Batches of patches. Batch t depends on the seed and on t alone, so a run resumes exactly."""

import functools
import itertools
import math

import numpy as np

from tfunroll.errors import InputError
from tfunroll.planes import centre_crop
from tfunroll.simulate.scenes import resized
from tfunroll.training.corpus import Corpus
from tfunroll.training.files import size_of
from tfunroll.training.images.objective import Objective
from tfunroll.training.recipe import Recipe
from tfunroll.types import Array, Example

ROUND_PIXELS = 1 << 22
"""Patches are cut in rounds of about this many pixels, which bounds memory for any folder."""
ROUND_BYTES = 64 << 20
CROP_SIDE = 96
CROP_PIXELS = 10 * CROP_SIDE**2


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
        self._latest_round = functools.lru_cache(1)(self._round)

    def batch(self, step: int) -> Example:
        number, place = divmod(step, self.round_steps)
        patches = np.array(self._latest_round(number)[place], np.float32)
        rng = np.random.default_rng([self.seed, 3, step])
        patches = patches if self.recipe.samples else self.objective.augment(patches, rng)
        return self.objective.example(patches, rng)

    def _round(self, number: int) -> list[list[Array]]:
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
        kinds = (patches[at].shape[-1] for at in rng.integers(len(patches), size=self.round_steps))
        return [list(itertools.islice(queues[kind], self.recipe.batch_size)) for kind in kinds]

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
        side = self.side
        if self.recipe.varied and rng.random() < 0.5:
            side = min(int(side * rng.uniform(1.05, 2)), *plane.shape[:2])
        top, left, turn = rng.integers([*(np.array(plane.shape[:2]) - side + 1), 8])
        patch = plane[top : top + side, left : left + side]
        if side > self.side:
            patch = resized(patch, self.side, self.side).clip(patch.min(), patch.max())
        if self.recipe.varied and rng.random() < 0.2:
            patch = patch[..., rng.permutation(patch.shape[-1])]
            patch = 255 - patch if rng.random() < 0.4 else patch
        patch = patch[:: -1 if turn & 1 else 1, :: -1 if turn & 2 else 1]
        return (patch.swapaxes(0, 1) if turn & 4 and self.objective.may_transpose else patch).copy()


def validation_crops(planes: list[Array], side: int = CROP_SIDE, multiple: int = 1) -> Array:
    """One batch of square crops: the centres of many planes, or tiles that cover a few."""
    alike = [plane for plane in planes if plane.shape[-1] == planes[0].shape[-1]]
    side = min(side, *(min(plane.shape[:2]) for plane in alike))
    if side < multiple:
        raise InputError(f"the held-out pixels must be {multiple} across; name others with --val")
    side -= side % multiple
    count = max(CROP_PIXELS // side**2, 1)
    if len(alike) >= count:
        return np.array([centre_crop(plane, side) for plane in alike[:count]])
    tiles = [
        plane[top : top + side, left : left + side]
        for plane in alike
        for top in range(0, plane.shape[0] - side + 1, side)
        for left in range(0, plane.shape[1] - side + 1, side)
    ]
    return np.array(tiles[:: max(1, len(tiles) // count)][:count])
