"""Training on frames of speech."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from keras import ops

from tfunroll.evaluation.speech import Decode, score
from tfunroll.io.frames import Frames
from tfunroll.io.matrices import matrix_id
from tfunroll.layers.admm import AdmmDad
from tfunroll.layers.gabor_admm import GaborAdmm
from tfunroll.layers.ista import Ista
from tfunroll.layers.precision import hidden_policy
from tfunroll.models.card import Card
from tfunroll.models.speech import SpeechDecoder
from tfunroll.training.experiment import PICTURE_FILE, Experiment, digest
from tfunroll.training.recipe import Recipe
from tfunroll.training.speech.batches import Batches
from tfunroll.training.speech.clips import Clips
from tfunroll.training.speech.corpus import SpeechCorpus
from tfunroll.types import Array, Example, Tensor

VALIDATION_FRAMES = 1024
REPORT_FRAMES = 20_000
EARLY_STOP = 3
"""The layer on whose result `early_share` of the loss falls."""


@dataclass(eq=False)
class SpeechExperiment(Experiment):
    network: SpeechDecoder
    recipe: Recipe
    parent: Card | None
    corpus: SpeechCorpus
    seed: int
    orthogonality: float
    """The weight of ISTA-net's penalty."""
    start: dict[str, Any]
    """The options that chose the first weights."""

    def __post_init__(self) -> None:
        self.matrix, self.sigma = self.network.matrix.numpy(), self.recipe.sigma or 0.0
        self.batches = Batches(self.corpus.training, self.matrix, self.recipe, self.seed)
        self.power = float(self.corpus.autocovariance[0])
        structured = isinstance(self.network.solver, GaborAdmm)
        self.precision = hidden_policy() if structured else "float32"
        # Training changes neither the Gabor decoder's factors nor ISTA-net's step.
        self.factors = {} if isinstance(self.network.solver, AdmmDad) else self.network.factorise()

    @cached_property
    def clips(self) -> Clips:
        return Clips(self.network, self.corpus, self.sigma)

    def batch(self, step: int) -> Example:
        return self.batches.batch(step)

    def decode(self, measurements: Tensor) -> Tensor:
        """Independent frames, with the weights as they are now."""
        solver, factors = self.network.solver, self.factors or self.network.factorise()
        if isinstance(solver, Ista):
            factors = solver.factorise(self.network.matrix, factors["step"])
        return self.network.decode(measurements, ops.zeros_like(measurements[:, 0]), factors)

    def loss(self, example: Example, training: bool) -> Tensor:
        frames, measurements, solver = (
            example["frames"],
            example["measurements"],
            self.network.solver,
        )

        def power(signals: Tensor) -> Tensor:
            return ops.mean(ops.square(signals), axis=-1) / self.power

        if not isinstance(solver, GaborAdmm):
            penalty = self.orthogonality * solver.penalty() if isinstance(solver, Ista) else 0
            return power(self.decode(measurements) - frames) + penalty
        share = self.recipe.early_share
        stops = [EARLY_STOP, solver.layers] if share else [solver.layers]
        results = solver.unroll(measurements, self.factors, ops.zeros_like(frames[:, 0]), stops)
        losses = [relative_loss(power(result - frames), power(frames)) for result in results]
        return share * losses[0] + (1 - share) * losses[-1] if share else losses[-1]

    def validate(self) -> dict[str, float]:
        self.clips.show()
        frames = self.corpus.validation
        measure = partial(self.scores, frames, frames.spread(VALIDATION_FRAMES), 1)
        scores = measure()
        decibels, tags = scores["snr"], {"snr": scores["snr"], "mse": scores["mse"]}
        if share := self.recipe.early_share:
            tags["early_snr"] = measure(partial(self.network.recover, layers=EARLY_STOP))["snr"]
            decibels += share * (tags["early_snr"] - decibels)
        return tags | {"loss/validation": 10 ** (-decibels / 10)}

    def report(self, folder: Path) -> dict[str, Any]:
        """The validation scores, and those of the training and test sets with the same weights."""
        self.clips.save_picture(folder / PICTURE_FILE)
        validation, frames = self.scores(self.corpus.validation, seed=1), self.corpus.test
        test = self.scores(frames, seed=1) if frames else validation
        test_set = {"test_set": "test" if frames else "validation"}
        return validation | test_set | self.generalisation(test)

    def generalisation(self, test: dict[str, Any]) -> dict[str, float]:
        """The `scores` of held-out frames, beside those of the training set."""
        train = self.scores(self.corpus.training, self.batches.fixed)
        return {
            "train_snr": train["snr"],
            "train_mse": train["mse"],
            "test_snr": test["snr"],
            "test_mse": test["mse"],
            "generalisation_error": float(f"{abs(test['mse'] - train['mse']):.5g}"),
        }

    def identity(self) -> dict[str, Any]:
        parts = self.corpus.training, self.corpus.validation
        glimpses = (part.samples[part.spread(8)] * (1000 / np.sqrt(self.power)) for part in parts)
        return self.start | {
            "data": f"{len(self.corpus.training)} frames ({digest(glimpses)})",
            "matrix": matrix_id(self.matrix),
            "orthogonality": self.orthogonality,
        }

    def provenance(self) -> dict[str, Any]:
        return {
            "name": "a synthetic voice",
            "terms": "none: tfunroll generates it",
            "frames": len(self.corpus.training),
            "matrix": matrix_id(self.matrix),
        }

    def scores(
        self,
        frames: Frames,
        indices: Array | None = None,
        seed: int = 0,
        decode: Decode | None = None,
    ) -> dict[str, Any]:
        decode = decode or self.network.recover
        indices = frames.spread(REPORT_FRAMES) if indices is None else indices
        return score(decode, frames.samples, self.matrix, self.sigma, seed, indices)


def relative_loss(error: Tensor, power: Tensor) -> Tensor:
    """The relative error's fourth root: like its logarithm, but harder on the worst frames."""
    return (error / (power + 1e-12) + 1e-5) ** 0.25
