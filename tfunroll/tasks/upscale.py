"""Super-resolution: Φ shrinks by a whole factor."""

from dataclasses import replace

from tfunroll.task import Task, deferred
from tfunroll.tasks.reconstruct import ARCHITECTURES, RECIPES
from tfunroll.training.images.settings import ImageSettings
from tfunroll.training.images.shrunk import Shrunk
from tfunroll.training.recipe import Recipe


def objective(settings: ImageSettings, recipe: Recipe, colour: bool) -> Shrunk:
    return Shrunk(
        recipe.sigma,
        colour,
        settings.preset != "paper",
        real=recipe.noise == "real" and recipe.sigma is None,
        factor=recipe.factor,
        method=recipe.downsampling,
    )


TASK = Task(
    ImageSettings,
    architectures=ARCHITECTURES
    | {name: replace(ARCHITECTURES[name], iterations=3, blocks=1) for name in ("fast", "full")},
    recipes=RECIPES
    | {
        "full": replace(RECIPES["full"], batch_size=64, patch_size=96),
        "paper": replace(RECIPES["paper"], factor=2, downsampling="box", sigma=0.0),
    },
    options=("factor", "downsampling"),
    objective=objective,
    protocol={"factor": 2, "sigma": 0.0, "downsampling": "bicubic"},
    trials=deferred("tfunroll.evaluation.inverse:upscaling_trials"),
    signatures=deferred("tfunroll.deploy.images:upscale_signatures"),
)
