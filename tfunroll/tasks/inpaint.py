"""Inpainting: Φ drops pixels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import tfunroll
from tfunroll.evaluation.trials import Trial
from tfunroll.models.unrolled import UnrolledNetwork, contrast_of
from tfunroll.operators import Masking
from tfunroll.planes import to_255
from tfunroll.simulate.holes import random_mask
from tfunroll.simulate.noise import add_noise
from tfunroll.task import Task
from tfunroll.tasks import deblur, reconstruct
from tfunroll.training.images.degraded import Degraded
from tfunroll.training.images.settings import ImageSettings
from tfunroll.training.recipe import Recipe
from tfunroll.types import Array, Example, Tensor


@dataclass(frozen=True)
class Masked(Degraded):
    """Scattered gaps, scratches and lettering."""

    def operator(self, example: Example) -> Masking:
        return Masking(example["known"])

    def example(
        self, patches: Array, rng: np.random.Generator, validating: bool = False
    ) -> Example:
        known = np.array([random_mask(patches.shape[1], rng) for _ in patches], "f")[..., None]
        sigma = self.sigmas(len(patches), rng, validating)
        if self.sigma is None:
            sigma *= rng.random(len(sigma)) < 0.3
        example = {"clean": patches, "known": known, "sigma": sigma}
        measured = {"measurement": np.where(known, add_noise(patches, sigma, rng), patches.mean())}
        return example | measured | {"contrast": self.contrasts(patches, rng, validating)}


def objective(settings: ImageSettings, recipe: Recipe, colour: bool) -> Masked:
    return Masked(recipe.sigma, colour, settings.preset != "paper")


def trials(
    network: UnrolledNetwork, planes: Iterable[Array], sigma: float, seed: int = 0
) -> Iterator[Trial]:
    """Half of the pixels are missing, at random."""
    rng = np.random.default_rng(seed)
    for plane in planes:
        clean = to_255(plane).astype(np.float32)
        missing, noisy = rng.random(clean.shape[:2]) < 0.5, rng.normal(clean, sigma)
        start = Masking(~missing[None, ..., None]).start(noisy[None].astype(np.float32))
        restored = tfunroll.inpaint(noisy, missing, sigma, network).image
        yield Trial.scored(clean, np.asarray(start)[0], restored)


def signatures(network: UnrolledNetwork) -> Any:
    from tfunroll.deploy.images import masked_signatures

    def fill(plane: Tensor, sigma: Tensor, known: Tensor) -> Tensor:
        operator = Masking(known[None])
        start = operator.start(plane[None])
        return network.unroll(start, sigma, operator, contrast_of(start))[-1][0]

    return masked_signatures(fill)


TASK = Task(
    ImageSettings,
    deblur.TASK.architectures,
    reconstruct.RECIPES,
    objective=objective,
    protocol={"sigma": 0.0},
    trials=trials,
    signatures=signatures,
)
