from itertools import combinations

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from symmetric_units import dense

from tfunroll.errors import InputError
from tfunroll.layers.symmetric import SymmetricConv2D
from tfunroll.theory.gram import activation_masks
from tfunroll.theory.limits import best_linear_dof, exact_jacobian, limiting_jacobian, linear_limit
from tfunroll.theory.unit_norm import unit_norm_jacobian, unit_norm_rss

seeds = st.integers(0, 2**32 - 1)


def tape_jacobian(function, y):
    """One input's Jacobian in a single backward pass: copy i of the input yields row i."""
    copies = tf.constant(np.repeat(y[None], y.size, axis=0))
    with tf.GradientTape() as tape:
        tape.watch(copies)
        total = tf.linalg.trace(tf.reshape(function(copies), (y.size, y.size)))
    return tape.gradient(total, copies).numpy().reshape(y.size, y.size)


@pytest.mark.parametrize("alpha", [0, 0.3])
@pytest.mark.parametrize("kind", ["dense", "circular", "zeros"])
def test_jacobian_matches_automatic_differentiation(kind, alpha, rng):
    if kind == "dense":
        layer, y = dense(rng.normal(size=(7, 5)) / 3, 3, alpha), rng.normal(size=(2, 5))
    else:
        layer = SymmetricConv2D(3, 3, 3, alpha, padding=kind, dtype="float64")
        y = rng.normal(size=(2, 4, 3, 2))
        layer.build(y.shape)
        layer.kernel.assign(rng.normal(size=layer.kernel.shape) / 8)
    for j, sample, output in zip(exact_jacobian(layer, y), y, layer(y).numpy(), strict=True):
        np.testing.assert_allclose(j, tape_jacobian(layer, sample), atol=1e-12)
        np.testing.assert_allclose(j @ sample.ravel(), output.ravel(), atol=1e-12)


def test_trace_makes_sure_unbiased(rng):
    layer, sigma, x = dense(rng.normal(size=(9, 6)) / 4, 1), 0.5, rng.normal(size=6)
    y = x + sigma * rng.normal(size=(20_000, 6))
    h, dof = layer(y).numpy(), np.trace(exact_jacobian(layer, y), axis1=1, axis2=2)
    sure = np.square(h - y).sum(axis=1) - 6 * sigma**2 + 2 * sigma**2 * dof
    assert sure.mean() == pytest.approx(np.square(h - x).sum(axis=1).mean(), rel=0.02)


def test_bayes_optimal_denoiser_splits_the_noise_into_error_and_residual(rng):
    variances, sigma = np.array([4, 1, 0.25, 0.01]), 0.5
    # Rows in opposite pairs cancel the relu, and these lengths give the Wiener filter.
    a = np.diag(sigma / np.sqrt(variances + sigma**2))
    layer = dense(np.vstack([a, -a]))
    x = np.sqrt(variances) * rng.normal(size=(20_000, 4))
    y = x + sigma * rng.normal(size=x.shape)
    h, dof = layer(y).numpy(), np.trace(exact_jacobian(layer, y[:1])[0])
    assert np.square(h - x).sum(axis=1).mean() == pytest.approx(sigma**2 * dof, rel=0.02)
    assert np.square(h - y).sum(axis=1).mean() == pytest.approx(sigma**2 * (4 - dof), rel=0.02)


def test_rss_identity(rng):
    x = rng.normal(size=(20_000, 8))
    y = x / np.linalg.norm(x, axis=1, keepdims=True) + 0.2 * rng.normal(size=x.shape)
    h = dense(rng.normal(size=(5, 8)) / 4, 2)(y).numpy()
    h = h / np.linalg.norm(h, axis=1, keepdims=True)
    assert unit_norm_rss(y, h, 0.2) == pytest.approx(np.square(h - y).sum(axis=1).mean(), abs=0.01)


def test_unit_norm_jacobian_matches_automatic_differentiation(rng):
    layer, y = dense(rng.normal(size=(4, 5)) / 3, 2), rng.normal(size=(2, 5))
    expected = [tape_jacobian(lambda v: tf.math.l2_normalize(layer(v), axis=1), one) for one in y]
    actual = unit_norm_jacobian(exact_jacobian(layer, y), y)
    np.testing.assert_allclose(actual, expected, atol=1e-12)


@given(seeds, st.integers(1, 4), st.sampled_from([0, 0.2, 1]))
def test_linear_iteration_reaches_its_limit(seed, rank, alpha):
    rng = np.random.default_rng(seed)
    left, right = (np.linalg.qr(rng.normal(size=(side, rank))).Q for side in (6, 4))
    w = (left * np.sqrt(rng.uniform(0.2, 1.8, rank))) @ right.T
    j = identity = np.eye(4)
    for _ in range(150):
        j = (identity - w.T @ w) @ (alpha * identity + (1 - alpha) * j)
    np.testing.assert_allclose(linear_limit(w, alpha), j, atol=1e-10)
    assert np.trace(linear_limit(w)) == pytest.approx(4 - rank)


def test_linear_limit_needs_short_rows():
    # At ‖W‖² = 2 the iteration flips a sign for ever; a consistency step damps it.
    with pytest.raises(InputError, match="‖W‖² < 2, got 2"):
        linear_limit([[1, 1]])
    np.testing.assert_allclose(linear_limit([[1, 1]], 0.5) @ [1, 1], [-1 / 3, -1 / 3])
    with pytest.raises(InputError, match="‖W‖² < 3, got 4"):
        linear_limit([[2]], 0.5)


@given(seeds, st.integers(1, 6), st.floats(0.1, 2))
def test_best_linear_dof_matches_a_search_over_projectors(seed, units, sigma):
    eigenvalues = np.random.default_rng(seed).exponential(size=5)
    subsets = [list(s) for size in range(units + 1) for s in combinations(range(5), size)]
    projectors = [linear_limit(np.eye(5)[s]) for s in subsets]
    best = min(projectors, key=lambda p: (1 - np.diag(p)) @ eigenvalues + sigma**2 * np.trace(p))
    assert best_linear_dof(eigenvalues, sigma, units) == pytest.approx(np.trace(best))


@pytest.mark.parametrize("alpha", [0, 0.3])
def test_constant_masks_reach_the_limit(alpha):
    w, y = [[0.7, 0, 0], [-0.1, 0.7, 0], [0, 0, 0.5]], [[1, 1, -1], [-1, -1, -1]]
    limit = limiting_jacobian(dense(w, 1, alpha), y)
    np.testing.assert_allclose(limit, exact_jacobian(dense(w, 35, alpha), y), atol=1e-7)
    if not alpha:
        np.testing.assert_allclose(np.trace(limit, axis1=1, axis2=2), [3 - 2, 3 - 0])


def test_limit_remembers_earlier_masks():
    # The long first row overshoots, so it fires only once.
    w, y = np.diag(np.sqrt([1.5, 0.5, 0.5])), [[1, 1, -1]]
    limit = limiting_jacobian(dense(w, 2), y)
    np.testing.assert_allclose(limit, [np.diag([-0.5, 0, 1])], atol=1e-12)
    np.testing.assert_allclose(limit, exact_jacobian(dense(w, 30), y), atol=1e-8)


def test_dof_is_not_n_minus_the_final_mask_size():
    layer, y = dense(np.eye(4), 3), [[1, 2, 3, -1]]
    assert activation_masks(layer, y).sum(axis=2).tolist() == [[3, 0, 0]]
    assert np.trace(limiting_jacobian(layer, y)[0]) == np.trace(exact_jacobian(layer, y)[0]) == 1


def test_repeated_rows_count_once():
    layer, y = dense([[0.5, 0], [0.5, 0]], 3), [[1, 1]]
    assert activation_masks(layer, y).all()
    assert np.trace(limiting_jacobian(layer, y)[0]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (linear_limit, ([1, 2],), "matrix"),
        (linear_limit, ([[np.nan]],), "finite"),
        (linear_limit, ([[1]], -0.1), "alpha"),
        (best_linear_dof, (np.eye(2), 1, 1), "vector"),
        (best_linear_dof, ([1, 2], -1, 1), "at least 0"),
        (unit_norm_rss, ([[1, 2]], [[1, 1]], 1), "unit norm"),
        (unit_norm_rss, ([[1, 2]], [[1]], 1), "one shape"),
        (unit_norm_rss, ([[1, 2]], [[1, 0]], -1), "sigma"),
        (unit_norm_jacobian, (np.eye(2), [[1, 2]]), "for each input"),
        (unit_norm_jacobian, (np.zeros((1, 2, 2)), [[1, 2]]), "zero"),
    ],
)
def test_bad_input_is_refused(function, arguments, message):
    with pytest.raises(InputError, match=message):
        function(*arguments)
