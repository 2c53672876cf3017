"""The dot test, which tells whether an operator's two methods belong together."""

from collections.abc import Callable

import numpy as np
from keras import ops

from tfunroll.errors import InputError
from tfunroll.operators.base import LinearMap
from tfunroll.types import Array, Tensor


def adjoint_error(operator: LinearMap, shape: tuple[int, ...], seed: int = 0) -> float:
    """How far ⟨Φx, y⟩ is from ⟨x, Φᴴy⟩ for random x and y, relative to their typical size.

    `shape` is that of x: (batch, height, width, channels). A true adjoint gives about 1e-6, and one
    that is shifted, flipped or scaled about 1.
    """
    rng = np.random.default_rng(seed)
    gaps, sizes = [], []
    for _ in range(3):
        image = rng.standard_normal(shape, np.float32)
        forward = _apply(operator.forward, image)
        if np.iscomplexobj(forward):
            raise InputError("an operator must return real numbers; stack real and imaginary parts")
        measurement = rng.standard_normal(forward.shape, np.float32)
        back = _apply(operator.adjoint, measurement)
        if back.shape != image.shape:
            raise InputError(f"the operator's adjoint returns {back.shape} for images of {shape}")
        forward, back = forward.astype(np.float64), back.astype(np.float64)
        gaps.append(np.vdot(forward, measurement) - np.vdot(back, image))
        sizes.append(max(np.linalg.norm(forward), np.linalg.norm(back)))
    return float(np.linalg.norm(gaps) / (np.linalg.norm(sizes) or 1))


def check_adjoint(operator: LinearMap, shape: tuple[int, ...], tolerance: float = 1e-3) -> None:
    """Raise InputError unless `adjoint_error` is within `tolerance`."""
    if not (error := adjoint_error(operator, shape)) <= tolerance:
        raise InputError(
            f"the operator's adjoint is not the transpose of its forward: the dot test is off by "
            f"{error:.2g}"
        )


def _apply(method: Callable[[Tensor], Tensor], values: Array) -> Array:
    try:
        return ops.convert_to_numpy(method(ops.convert_to_tensor(values)))
    except Exception as error:  # The user's code can raise anything.
        raise InputError(f"the operator failed on a batch of shape {values.shape}") from error
