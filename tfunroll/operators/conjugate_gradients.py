"""The iterative solver behind every `solve` that has no closed form."""

from collections.abc import Callable

from keras import ops

from tfunroll.types import Tensor

Matrix = Callable[[Tensor], Tensor]
"""A symmetric positive definite map on each member of a batch with three more axes."""

_State = tuple[Tensor, Tensor, Tensor, Tensor]


def conjugate_gradients(
    matrix: Matrix,
    target: Tensor,
    tolerance: float,
    max_iterations: int,
    preconditioner: Matrix = lambda residual: residual,
) -> Tensor:
    """matrix⁻¹·target. Each member stops when its residual has fallen by `tolerance`."""
    # Solving at unit scale keeps squared norms and their gradients within float32's range.
    scale = ops.stop_gradient(ops.max(ops.abs(target), axis=(1, 2, 3), keepdims=True))
    scale = ops.where(scale > 0, scale, 1.0)
    target = target / scale
    first_direction = preconditioner(target)
    first_energy = _dot(target, first_direction)
    good_enough = tolerance**2 * first_energy

    def improve(solution: Tensor, residual: Tensor, direction: Tensor, energy: Tensor) -> _State:
        active = energy > good_enough
        curvature = matrix(direction)
        length = _ratio(energy, _dot(direction, curvature), active)
        residual = residual - length * curvature
        steepest = preconditioner(residual)
        remaining = _dot(residual, steepest)
        turned = steepest + _ratio(remaining, energy, active) * direction
        return solution + length * direction, residual, turned, remaining

    # Unlike a while loop, a loop of fixed length can be differentiated on every backend.
    def iterate(_: Tensor, state: _State) -> _State:
        return ops.cond(ops.any(state[-1] > good_enough), lambda: improve(*state), lambda: state)

    start = ops.zeros_like(target), target, first_direction, first_energy
    return ops.fori_loop(0, max_iterations, iterate, start)[0] * scale


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return ops.sum(first * second, axis=(1, 2, 3), keepdims=True)


def _ratio(numerator: Tensor, denominator: Tensor, active: Tensor) -> Tensor:
    """Zero where not active, with no 0/0 in the value or in the gradient."""
    return ops.where(active, numerator / ops.where(active, denominator, 1.0), 0.0)
