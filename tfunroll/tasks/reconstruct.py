"""A user's own operator. The presets of the built-in operators start from its."""

from dataclasses import replace

from tfunroll.models.presets import PAPER_NETWORK, Architecture
from tfunroll.operators.base import as_operator
from tfunroll.task import Task
from tfunroll.training.images.degraded import Degraded
from tfunroll.training.images.settings import ImageSettings
from tfunroll.training.recipe import FULL, PAPER, Recipe

ARCHITECTURES = {
    "fast": Architecture(step="annealed", iterations=4),
    "full": Architecture("unet", "annealed", "changing", iterations=4, width=48, blocks=2),
    "paper": replace(PAPER_NETWORK, step="least_squares"),
}
RECIPES = {"fast": Recipe(), "full": FULL, "paper": replace(PAPER, patch_size=50, sigma=2.0)}


def objective(settings: ImageSettings, recipe: Recipe, colour: bool) -> Degraded:
    assert settings.operator is not None
    fixed = as_operator(settings.operator)
    return Degraded(recipe.sigma, colour, settings.preset != "paper", fixed)


TASK = Task(ImageSettings, ARCHITECTURES, RECIPES, ("operator",), objective)
