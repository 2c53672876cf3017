import numpy as np
import pytest
import tensorflow as tf
from keras import ops

from tfunroll.layers import GradientStep, LeastSquaresStep
from tfunroll.operators import Identity, Operator

SHAPE = (2, 5, 3, 1)


class Mixing(Operator):
    """A user's operator: only `forward` and `adjoint`."""

    matrix = np.random.default_rng(0).normal(0, 0.2, (15, 15)).astype(np.float32)

    def forward(self, image):
        return ops.reshape(ops.matmul(ops.reshape(image, (-1, 15)), self.matrix.T), SHAPE)

    def adjoint(self, measurement):
        return ops.reshape(ops.matmul(ops.reshape(measurement, (-1, 15)), self.matrix), SHAPE)


OPERATORS = pytest.mark.parametrize(
    ("operator", "matrix"), [(Identity(), np.eye(15)), (Mixing(), Mixing.matrix)]
)


@pytest.fixture
def pair(rng):
    return rng.normal(size=(2, *SHAPE)).astype(np.float32)


def dense_solve(matrix, measurement, prior, weight):
    target = measurement.reshape(2, -1) @ matrix + weight * prior.reshape(2, -1)
    return np.linalg.solve(matrix.T @ matrix + weight * np.eye(15), target.T).T.reshape(SHAPE)


@OPERATORS
@pytest.mark.parametrize("scale", [1e-7, 1, 1e5])
def test_solve_matches_a_dense_solve_at_any_scale(operator, matrix, scale, pair):
    solved = operator.solve(*map(tf.constant, scale * pair), 0.3)
    np.testing.assert_allclose(solved / scale, dense_solve(matrix, *pair, 0.3), atol=2e-4)


def test_conjugate_gradients_stay_finite_on_a_blank_image(pair):
    pair[:, 0] = 0
    measurement, prior = map(tf.constant, pair)
    with tf.GradientTape() as tape:
        tape.watch(prior)
        solved = Mixing().solve(measurement, prior, 0.3)
    assert not np.any(solved[0])
    assert np.isfinite(tape.gradient(solved, prior)).all()


@OPERATORS
def test_steps_follow_their_equations(operator, matrix, pair):
    y, x = pair
    flat = x.reshape(2, -1)
    expected = flat + 0.8 * (y.reshape(2, -1) - flat @ matrix.T) @ matrix
    stepped = GradientStep(0.8)(x, y, operator=operator)
    np.testing.assert_allclose(stepped, expected.reshape(SHAPE), atol=1e-5)
    solved = LeastSquaresStep(0.8)(x, y, operator=operator)
    np.testing.assert_allclose(solved, dense_solve(matrix, y, x, 0.2 / 0.8), atol=2e-4)


@pytest.mark.parametrize("step", ["gradient", "least_squares"])
def test_a_custom_operator_trains_through_the_loop(step, small_network, pair):
    network = small_network(step=step, colour=False)
    with tf.GradientTape() as tape:
        estimate = network.unroll(Mixing().forward(pair[0]), [0.1, 0.1], Mixing())[-1]
        loss = tf.reduce_mean((estimate - pair[0]) ** 2)
    gradients = tape.gradient(loss, [layer.logit for layer in network.steps])
    assert all(np.isfinite(gradient) and gradient != 0 for gradient in gradients)
