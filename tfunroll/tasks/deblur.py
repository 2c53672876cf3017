"""Deblurring: Φ is a convolution."""

from dataclasses import replace

from tfunroll.simulate.kernels import as_kernel
from tfunroll.task import Task, deferred
from tfunroll.tasks.reconstruct import ARCHITECTURES, RECIPES
from tfunroll.training.images.blurred import Blurred
from tfunroll.training.images.settings import ImageSettings
from tfunroll.training.recipe import Recipe


def objective(settings: ImageSettings, recipe: Recipe, colour: bool) -> Blurred:
    return Blurred(
        recipe.sigma,
        colour,
        settings.preset != "paper",
        real=recipe.noise == "real" and recipe.sigma is None,
        kernel=None if recipe.kernel is None else as_kernel(recipe.kernel),
        open_share=recipe.open_share or 0,
    )


TASK = Task(
    ImageSettings,
    architectures=ARCHITECTURES | {"full": replace(ARCHITECTURES["full"], step="robust")},
    recipes=RECIPES
    | {
        "full": replace(RECIPES["full"], batch_size=32, open_share=0.45),
        "paper": replace(RECIPES["paper"], kernel="gaussian:1.6"),
    },
    options=("kernel", "open_share"),
    objective=objective,
    protocol={"kernel": "gaussian:1.6", "sigma": 2.0, "boundary": "circular"},
    trials=deferred("tfunroll.evaluation.inverse:deblurring_trials"),
    signatures=deferred("tfunroll.deploy.images:deblur_signatures"),
)
