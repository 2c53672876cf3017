"""Denoising: Φ = I."""

from dataclasses import replace

from tfunroll.models.presets import PAPER_NETWORK, Architecture
from tfunroll.task import Task, deferred
from tfunroll.training.images.instruments import Instruments
from tfunroll.training.images.objective import Objective
from tfunroll.training.images.settings import ImageSettings
from tfunroll.training.images.supervised import Supervised
from tfunroll.training.recipe import FULL, PAPER, Recipe


def objective(settings: ImageSettings, recipe: Recipe, colour: bool) -> Objective:
    if settings.own_pictures:
        from tfunroll.training.images.noisy import Paired, Sure

        return (Sure if settings.loss == "sure" else Paired)(recipe.sigma)
    kind = Instruments if recipe.noise == "real" else Supervised
    return kind(recipe.sigma, colour, early_share=recipe.early_share)


TASK = Task(
    ImageSettings,
    architectures={
        "fast": Architecture(),
        "full": Architecture(sharing="changing", width=48, blocks=3),
        "paper": PAPER_NETWORK,
    },
    recipes={
        "fast": Recipe(),
        "full": replace(FULL, learning_rate=2e-3, early_share=0.03),
        "paper": PAPER,
    },
    options=("early_share", "noise", "clean", "repeat"),
    objective=objective,
    protocol={"sigma": 25.0, "iterations": None},
    trials=deferred("tfunroll.evaluation.denoising:denoising_trials"),
    signatures=deferred("tfunroll.deploy.denoising:denoise_signatures"),
)
