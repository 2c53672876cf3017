"""Trying a user's operator before training, so that its faults are named at once."""

import tensorflow as tf

from tfunroll.errors import InputError
from tfunroll.operators import check_adjoint
from tfunroll.operators.base import LinearMap
from tfunroll.training.images.patches import Patches


def check_operator(operator: LinearMap, patches: Patches) -> None:
    side = patches.recipe.patch_size
    if patches.side != side:
        raise InputError(f"the images are smaller than the operator's {side}x{side} patches")
    batch = patches.recipe.batch_size, side, side
    check_adjoint(operator, (*batch, 1))
    if patches.corpus.has_colour:
        try:
            check_adjoint(operator, (*batch, 3))
        except InputError as error:
            raise InputError(f"{error}; if it takes only grey images, give grey=True") from error
    round_trip = tf.function(lambda x: operator.adjoint(operator.forward(x)), autograph=False)
    try:
        round_trip.get_concrete_function(tf.TensorSpec((*batch, 1)))
    except Exception as error:  # The user's code can raise anything.
        raise InputError("the operator cannot be traced; write it with keras.ops") from error
