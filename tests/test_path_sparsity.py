from functools import reduce
from itertools import combinations

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft, signal
from symmetric_units import dense

from tfunroll.errors import InputError
from tfunroll.layers.symmetric import SymmetricConv2D
from tfunroll.theory.gram import analysis_matrix, incoherence, squared_row_norms
from tfunroll.theory.limits import exact_jacobian
from tfunroll.theory.path_sparsity import dof_surrogate

seeds = st.integers(0, 2**32 - 1)


def conv(kernel, **options):
    layer = SymmetricConv2D(kernel.shape[3], len(kernel), dtype="float64", **options)
    layer.build((None, None, None, kernel.shape[2]))
    layer.kernel.assign(kernel)
    return layer


def dof(layer, y):
    return np.trace(exact_jacobian(layer, y), axis1=1, axis2=2)


def paths(iterations):
    return [p for size in range(iterations) for p in combinations(range(iterations), size + 1)]


def published_bound(mu, s, iterations):
    epsilon = mu * s**1.5
    return (1 + epsilon) ** iterations - 1 - epsilon * iterations


def test_a_case_small_enough_to_check_on_paper():
    # Wy = (0.5, −1), then (0.375, −1): the first unit fires twice, the second never.
    result = dof_surrogate(dense([[0.5, 0, 0], [0, 1, 0]], 2), [[1, -1, 7]])
    assert result.sparsity.tolist() == [[1, 1]]
    assert result.path_sparsity([1]) == 0.25
    assert result.path_sparsity([0, 1]) == 0.25**2
    assert (result.surrogate, result.bound, result.incoherence) == (2 + 0.75**2, 0, 0)


def test_closed_form_equals_the_sum_over_paths(rng):
    w = rng.normal(size=(7, 5)) / 3
    result = dof_surrogate(dense(w, 4), rng.normal(size=(3, 5)))
    b = np.diag(np.diag(w @ w.T))
    total = np.full(3, 5.0)
    for path in paths(4):
        products = [reduce(np.matmul, [b @ np.diag(d[t]) for t in path]) for d in result.masks]
        p = np.trace(products, axis1=1, axis2=2)
        np.testing.assert_allclose(result.path_sparsity(path), p)
        total += (-1) ** len(path) * p
    np.testing.assert_allclose(result.surrogate, total)


@pytest.mark.parametrize("alpha", [0, 0.3, 1])
def test_consistency_step_discounts_paths_and_bounds_by_their_age(alpha, rng):
    w = rng.normal(size=(6, 4))
    result = dof_surrogate(dense(w, 4, alpha), rng.normal(size=(3, 4)))
    terms = [(-1) ** len(p) * (1 - alpha) ** (3 - p[0]) * result.path_sparsity(p) for p in paths(4)]
    np.testing.assert_allclose(result.surrogate, 4 + sum(terms))

    c, e = np.square(w).sum(axis=1).max() - 1, result.incoherence * result.sparsity.max(axis=1)
    assert c > 1
    weights = {2: alpha * (1 - alpha), 3: alpha * (1 - alpha) ** 2, 4: (1 - alpha) ** 3}
    bound = sum(v * ((c + e) ** t - c**t - t * e * c ** (t - 1)) for t, v in weights.items())
    np.testing.assert_allclose(result.bound, bound, atol=1e-9)


@given(seeds, st.integers(2, 6), st.sampled_from([0, 0.1, 0.6]), st.sampled_from([0.3, 1, 2]))
def test_the_bound_holds(seed, iterations, alpha, scale):
    rng = np.random.default_rng(seed)
    # Nearly orthogonal rows keep the bound small enough to be broken.
    w = scale * (np.eye(*rng.integers(2, 5, size=2)) * rng.uniform(0.5, 1))
    w += rng.normal(size=w.shape) * 10 ** rng.uniform(-3, -0.5)
    layer, y = dense(w, iterations, alpha), rng.normal(size=(16, w.shape[1]))
    result = dof_surrogate(layer, y)
    assert np.all(abs(dof(layer, y) - result.surrogate) <= result.bound + 1e-10)


@given(seeds, st.sampled_from([0, 0.4]), st.booleans())
def test_exact_for_one_iteration_or_orthogonal_rows(seed, alpha, orthogonal):
    rng = np.random.default_rng(seed)
    w = rng.normal(size=(4, 6))
    if orthogonal:
        w = np.linalg.qr(w.T).Q.T * rng.uniform(0.2, 1.6, size=(4, 1))
    layer, y = dense(w, 4 if orthogonal else 1, alpha), rng.normal(size=(4, 6))
    result = dof_surrogate(layer, y)
    np.testing.assert_allclose(result.surrogate, dof(layer, y), atol=1e-10)
    assert np.all((result.bound >= 0) & (result.bound < 1e-25))


@pytest.mark.parametrize("padding", ["circular", "zeros"])
def test_convolution_agrees_with_its_dense_matrix(padding, rng):
    layer = conv(rng.normal(size=(3, 3, 2, 2)) / 8, iterations=3, alpha=0.2, padding=padding)
    y = rng.normal(size=(2, 6, 7, 2))
    result = dof_surrogate(layer, y)
    expected = dof_surrogate(dense(analysis_matrix(layer, y.shape[1:]), 3, 0.2), y.reshape(2, -1))
    np.testing.assert_array_equal(result.masks, expected.masks)
    np.testing.assert_allclose(result.surrogate, expected.surrogate)
    np.testing.assert_allclose(result.bound, expected.bound)


@pytest.mark.parametrize("padding", ["circular", "zeros"])
@pytest.mark.parametrize(
    ("k", "size"), [(1, (3, 2)), (2, (6, 5)), (3, (8, 6)), (3, (2, 9)), (4, (9, 8))]
)
def test_gram_entries_match_the_full_matrix(padding, k, size, rng):
    layer, shape = conv(rng.normal(size=(k, k, 2, 6)), padding=padding), (*size, 2)
    w = analysis_matrix(layer, shape)
    gram = w @ w.T
    np.testing.assert_allclose(squared_row_norms(layer, shape), np.diag(gram))
    assert incoherence(layer, shape) == pytest.approx(abs(np.triu(gram, 1)).max())


def test_circular_incoherence_is_the_largest_cross_correlation(rng):
    kernel = rng.normal(size=(3, 3, 2, 4))
    lags = np.zeros((4, 4, 5, 5))
    for f, g, c in np.ndindex(4, 4, 2):
        lags[f, g] += signal.correlate2d(kernel[..., c, f], kernel[..., c, g])
    lags[range(4), range(4), 2, 2] = 0
    assert incoherence(conv(kernel), (4000, 3000, 2)) == pytest.approx(abs(lags).max())


def test_a_zero_border_can_raise_the_incoherence():
    # Two filters that are orthogonal only while the top row, which cancels the rest, is inside.
    kernel = np.zeros((3, 3, 3, 2))
    kernel[0, 1, 0], kernel[1, 1, 1] = (1, -1), (1, 1)
    assert incoherence(conv(kernel), (9, 9, 3)) == 0
    assert incoherence(conv(kernel, padding="zeros"), (9, 9, 3)) == 1


def test_published_bound_fails_with_expected_counts():
    layer, y = dense([[0.5, 0], [0.1, 0.5]], 2), [[1, 1]] + 9 * [[-1, -1]]
    result = dof_surrogate(layer, y)
    error = np.mean(dof(layer, y) - result.surrogate)
    s = result.sparsity.mean(axis=0).max()
    assert error == pytest.approx(5e-4)
    assert published_bound(result.incoherence, s, 2) == pytest.approx(2e-5)
    assert result.bound.mean() == pytest.approx(1e-3)


def test_published_bound_fails_with_long_rows():
    w = np.linalg.cholesky([[10, -0.01], [-0.01, 0.1]])
    layer, y = dense(w, 6), [np.linalg.solve(w, [0.001, 1])]
    result = dof_surrogate(layer, y)
    error = abs(dof(layer, y) - result.surrogate)
    published = published_bound(result.incoherence, result.sparsity.max(), 6)
    assert error == pytest.approx(0.098, abs=5e-4)
    assert published == pytest.approx(0.012, abs=5e-4)
    assert error < result.bound


def test_bound_is_within_the_published_one_for_short_rows_and_realised_counts(rng):
    result = dof_surrogate(dense(rng.normal(size=(6, 8)) / 4, 5), rng.normal(size=(20, 8)))
    assert result.squared_row_norms.max() <= 2
    published = published_bound(result.incoherence, result.sparsity.max(axis=1), 5)
    assert np.all(result.bound <= published + 1e-12)


def test_overcomplete_convolution_is_far_outside_the_theory(rng):
    basis = fft.dct(np.eye(3), norm="ortho", axis=0)
    filters = np.kron(basis, basis)[1:] / 3
    layer, y = conv(filters.T.reshape(3, 3, 1, 8), iterations=4), rng.normal(size=(1, 12, 12, 1))
    result = dof_surrogate(layer, y)
    assert result.incoherence * result.sparsity.max() ** 1.5 == pytest.approx(1200, rel=0.1)
    assert dof(layer, y) == pytest.approx(19, abs=1)
    assert result.surrogate == pytest.approx(-87, abs=3)
    assert result.bound > 1e6


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_bound_too_large_for_a_float_is_infinite():
    result = dof_surrogate(dense([[1e30, 0], [1e30, 1]], 8), [[1, 1], [-1, -1]])
    assert np.isfinite(result.surrogate).all()
    assert result.bound.tolist() == [np.inf, 0]


@pytest.mark.parametrize("path", [[], [0, 0], [2], [-1]])
def test_bad_paths_are_refused(path):
    with pytest.raises(InputError, match="distinct iterations 0 to 1"):
        dof_surrogate(dense(np.eye(2), 2), [[1, 2]]).path_sparsity(path)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: dof_surrogate(keras.layers.Dense(2), [[1, 2]]), "got Dense"),
        (lambda: dof_surrogate(dense(np.eye(2)), [1, 2]), "batch, features"),
        (lambda: dof_surrogate(dense(np.eye(2)), [[1, 2, 3]]), "built for 2 features"),
        (lambda: dof_surrogate(dense(np.eye(2)), [[1, np.nan]]), "finite"),
        (lambda: dof_surrogate(dense(np.eye(2)), [[1, 1j]]), "real"),
        (lambda: dof_surrogate(dense(np.eye(2)), np.zeros((0, 2))), "empty"),
        (lambda: dof_surrogate(dense([[1e100], [-1e100]], 3), [[1]]), "overflowed"),
        (lambda: incoherence(dense([[np.nan], [1.0]]), (1,)), "weights that are not finite"),
        (lambda: incoherence(SymmetricConv2D(2), (0, 4, 1)), "must be positive"),
    ],
)
def test_bad_input_is_refused(action, message):
    with pytest.raises(InputError, match=message):
        action()
