"""Training on MR slices."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from keras import ops

from tfunroll.evaluation.figures import save_side_by_side, save_trial
from tfunroll.io.sources import short_name
from tfunroll.layers.precision import hidden_policy
from tfunroll.models.card import Card
from tfunroll.models.filling import fill_in, sampling
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.operators import Fourier
from tfunroll.operators.complex import Complex
from tfunroll.restore.mri.slices import Slice, as_channels
from tfunroll.task import task_named
from tfunroll.training.experiment import PICTURE_FILE, Experiment, digest
from tfunroll.training.mri.simulated import SimulatedScans
from tfunroll.training.mri.slices import Slices
from tfunroll.training.mri.ssdu import SsduSplitter
from tfunroll.training.recipe import Recipe
from tfunroll.types import Array, Example, Tensor

EASY_ERROR = 2e-5
"""Of a peak of 1. Patches with less error add little to a slice's, and so count for less."""


@dataclass(eq=False)
class MriExperiment(Experiment):
    network: UnrolledNetwork
    parent: Card | None
    recipe: Recipe
    training: Slices
    validation: Slices
    source: SimulatedScans | SsduSplitter
    seed: int

    def __post_init__(self) -> None:
        self.precision = hidden_policy()
        self.fast = self.network.architecture.prox == "dealiasing"
        held_out, size = itertools.cycle(self.validation.sample), self.recipe.batch_size
        rng = np.random.default_rng(0)
        self.examples = [
            self.example(list(itertools.islice(held_out, size)), rng)
            for _ in range(0, len(self.validation.sample), size)
        ]

    @cached_property
    def _measure(self) -> Callable[[Example], dict[str, Tensor]]:
        import tensorflow as tf

        return tf.function(self._judge, autograph=False)

    def batch(self, step: int) -> Example:
        rng = np.random.default_rng([self.seed, step])
        slices = [self.training.draw(rng) for _ in range(self.recipe.batch_size)]
        return self.example(slices, rng)

    def example(self, slices: list[Array], rng: np.random.Generator) -> Example:
        return {
            name: as_channels(values) if np.iscomplexobj(values) else values.astype(np.float32)
            for name, values in self.source.batch(slices, rng).items()
        }

    def loss(self, example: Example, training: bool) -> Tensor:
        return self._judge(example, training)["loss"]

    def validate(self) -> dict[str, float]:
        import tensorflow as tf

        judged = [self._measure(example) for example in self.examples]
        for name in judged[0].keys() - {"loss", "error"}:
            tf.summary.image(f"pictures/{name}", judged[0][name])
        loss, error = (np.concatenate([each[x] for each in judged]) for x in ("loss", "error"))
        scores = {"loss/validation": float(loss.mean())}
        if isinstance(self.source, SimulatedScans):
            scores["psnr"] = float(np.mean(-10 * np.log10(error + 1e-12)))
        steps = enumerate(self.network.steps, 1)
        return scores | {f"alpha/{number}": float(step.alpha) for number, step in steps}

    def report(self, folder: Path) -> dict[str, Any]:
        if isinstance(self.source, SsduSplitter):
            judged = [self._measure(example) for example in self.examples]
            panels = {name: judged[0][name][0].numpy() for name in ("zero-filled", "result")}
            save_side_by_side(folder / PICTURE_FILE, panels, 0, 1)
            error = float(np.mean([each["error"] for each in judged]))
            return {"images": len(self.validation.sample), "held_out_error": error}
        from tfunroll.evaluation.mri import mri_trials, summary_of

        mask, sigma = (
            self.recipe.mask or task_named("mri").protocol["mask"],
            self.recipe.sigma or 0.0,
        )
        slices = [Slice.of_array(image, is_image=True) for image in self.validation.sample]
        if Path(mask).is_file():
            slices = [each.resized(self.source.sides) for each in slices]
        trials = list(mri_trials(self.network, slices, mask, sigma))
        save_trial(folder / PICTURE_FILE, trials[0])
        scores = [trial.scores for trial in trials]
        return summary_of(scores, {"mask": short_name(mask), "sigma": sigma})

    def identity(self) -> dict[str, Any]:
        known = [*self.training.sample, *self.validation.sample]
        summaries = (255 * np.abs(each).reshape(-1, each.shape[-1]).max(0)[None] for each in known)
        return {
            "loss": "mse" if isinstance(self.source, SimulatedScans) else "ssdu",
            "data": f"{len(self.training)} slices ({digest(summaries)})",
            # A mask's file can change under the same name.
            "the mask's samples": self.recipe.mask and int(self.examples[0]["mask"].sum()),
        }

    def provenance(self) -> dict[str, Any]:
        return {"name": "generated phantoms", "terms": "none", "slices": len(self.training)}

    def estimate(
        self, operator: Fourier, kspace: Tensor, sigma: Tensor, training: bool = False
    ) -> Tensor:
        """What the loss judges. The paper's network does not put the measured samples back."""
        estimate, correction = fill_in(self.network, operator, kspace, sigma, training)
        return estimate + operator.adjoint(correction) if self.fast else estimate

    def _judge(self, example: Example, training: bool = False) -> dict[str, Tensor]:
        """For each slice: its loss, its mean squared error, and pictures."""
        kspace, maps, sigma = example["kspace"], example["sensitivities"], example["sigma"]
        if kspace.shape[1] == 1:
            kspace, maps = kspace[:, 0], None
        operator = sampling(example["mask"], maps)
        estimate = self.estimate(operator, kspace, sigma, training)
        if "clean" in example:
            difference = estimate - example["clean"]
        else:
            weighted = sampling(ops.sqrt(example["weights"]), maps)
            difference = weighted.forward(estimate) - weighted.mask[..., None] * kspace
        squares = ops.sum(ops.square(difference), axis=tuple(range(1, len(difference.shape))))
        error = squares / (estimate.shape[1] * estimate.shape[2])
        pictures = {"zero-filled": operator.adjoint(kspace), "result": estimate}
        if "clean" in example:
            pictures["error x5"] = 5 * difference
        return {"loss": ops.log(error + EASY_ERROR) if self.fast else error, "error": error} | {
            name: ops.sqrt(Complex.from_channels(ops.stop_gradient(image)).power)[..., None]
            for name, image in pictures.items()
        }
