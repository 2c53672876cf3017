"""Training on crops of a pool of volumes, whose costly first stage has been run ahead."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from keras import ops

from tfunroll.layers.precision import hidden_policy
from tfunroll.models.card import Card
from tfunroll.models.volumes import VolumeNetwork
from tfunroll.training.experiment import PICTURE_FILE, Experiment, digest
from tfunroll.training.recipe import Recipe
from tfunroll.types import Array, Example, Tensor


@dataclass(eq=False)
class VolumeExperiment(Experiment):
    """Besides the network's inputs, each volume has its `clean` truth and its first stage's result,
    `start`. An error below its `easy` one hardly counts."""

    network: VolumeNetwork
    recipe: Recipe
    parent: Card | None
    pool: list[Example]
    held_out: list[Example]
    seed: int
    exportable = False

    def __post_init__(self) -> None:
        self.precision = hidden_policy()

    def batch(self, step: int) -> Example:
        rng, side = np.random.default_rng([self.seed, step]), self.recipe.patch_size
        chosen = rng.integers(len(self.pool), size=self.recipe.batch_size)
        crops = [_crop(self.pool[at], (3 * side // 8, side, side), rng) for at in chosen]
        return {name: np.stack([crop[name] for crop in crops]) for name in crops[0]}

    def loss(self, example: Example, training: bool) -> Tensor:
        after, before = (
            ops.mean(ops.square(x - example["clean"]), axis=(1, 2, 3)) + example["easy"]
            for x in (self.network(example, training=training), example["start"])
        )
        # A logarithm weighs a decibel alike for every kind of volume and level of noise.
        return ops.log(after / before)

    def validate(self) -> dict[str, float]:
        scores = self._scores()
        return {"loss/validation": -scores["psnr"], "psnr": scores["psnr"]}

    def report(self, folder: Path) -> dict[str, Any]:
        import matplotlib.image

        rows = [
            np.hstack([x[len(x) // 2] for x in (each["start"], self._run(each), each["clean"])])
            / each["clean"].max()
            for each in self.held_out[:4]
        ]
        matplotlib.image.imsave(folder / PICTURE_FILE, np.vstack(rows), vmin=0, vmax=1, cmap="gray")
        return self._scores()

    def identity(self) -> dict[str, Any]:
        return {"data": digest(255 * each["clean"] for each in self.pool[:64])}

    def provenance(self) -> dict[str, Any]:
        return {"name": "simulated specimens", "terms": "none: tfunroll generates them"}

    def _run(self, volume: Example) -> Array:
        result = self.network({name: x[None] for name, x in volume.items()})
        return ops.convert_to_numpy(result)[0]

    def _scores(self) -> dict[str, Any]:
        errors = [
            [
                np.mean(np.square(x - each["clean"])) + 1e-12
                for x in (self._run(each), each["start"])
            ]
            for each in self.held_out
        ]
        after, before = np.mean(-10 * np.log10(errors), axis=0).round(3).tolist()
        return {"volumes": len(errors), "psnr": after, "start_psnr": before}


def _crop(volume: Example, shape: tuple[int, ...], rng: np.random.Generator) -> Example:
    starts = rng.integers(np.subtract(volume["clean"].shape, shape) + 1)
    window = (..., *(slice(at, at + n) for at, n in zip(starts, shape, strict=True)))
    flips, turn = [axis for axis in (-3, -2, -1) if rng.random() < 0.5], -rng.integers(1, 3)
    return {
        name: np.flip(x[window], tuple(flips)).swapaxes(-1, turn) if x.ndim > 2 else x
        for name, x in volume.items()
    }
