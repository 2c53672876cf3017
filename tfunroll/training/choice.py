"""Choosing the way of learning that a run's settings ask for."""

from tfunroll.errors import InputError
from tfunroll.operators import check_adjoint
from tfunroll.operators.base import as_operator
from tfunroll.simulate.kernels import as_kernel
from tfunroll.training.degraded import Blurred, Degraded, Shrunk
from tfunroll.training.objective import Objective
from tfunroll.training.recipe import Recipe
from tfunroll.training.settings import Settings
from tfunroll.training.supervised import Supervised
from tfunroll.training.sure import Sure


def choose_objective(settings: Settings, recipe: Recipe, colour: bool) -> Objective:
    if settings.loss == "sure":
        return Sure(recipe.sigma)
    if settings.task == "denoise":
        return Supervised(recipe.sigma, colour)
    shared = recipe.sigma, colour, settings.preset == "fast"
    if settings.task == "deblur":
        return Blurred(*shared, kernel=None if recipe.kernel is None else as_kernel(recipe.kernel))
    if settings.task == "upscale":
        return Shrunk(*shared, factor=recipe.factor, method=recipe.downsampling)
    assert settings.operator is not None
    shape = recipe.batch_size, recipe.patch_size, recipe.patch_size, 1
    try:
        check_adjoint(settings.operator, shape)
    except InputError:
        raise
    except Exception as error:  # The user's code can raise anything.
        raise InputError(f"the operator failed on a batch of patches of shape {shape}") from error
    return Degraded(*shared, fixed=as_operator(settings.operator))
