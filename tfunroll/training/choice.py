"""Choosing the way of learning that a run's settings ask for."""

from tfunroll.operators.base import as_operator
from tfunroll.simulate.kernels import as_kernel
from tfunroll.training.blurred import Blurred
from tfunroll.training.degraded import Degraded
from tfunroll.training.objective import Objective
from tfunroll.training.recipe import Recipe
from tfunroll.training.settings import Settings
from tfunroll.training.shrunk import Shrunk
from tfunroll.training.supervised import Supervised
from tfunroll.training.sure import Sure


def choose_objective(settings: Settings, recipe: Recipe, colour: bool) -> Objective:
    if settings.loss == "sure":
        return Sure(recipe.sigma)
    if settings.task == "denoise":
        return Supervised(recipe.sigma, colour)
    shared = recipe.sigma, colour, settings.preset == "fast"
    if settings.task == "deblur":
        kernel = None if recipe.kernel is None else as_kernel(recipe.kernel)
        return Blurred(*shared, kernel=kernel, open_share=recipe.open_share or 0)
    if settings.task == "upscale":
        return Shrunk(*shared, factor=recipe.factor, method=recipe.downsampling)
    assert settings.operator is not None
    return Degraded(*shared, fixed=as_operator(settings.operator))
