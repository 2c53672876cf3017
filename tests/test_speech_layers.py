import keras
import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tfunroll.evaluation.speech_baselines import Lmmse, WeightedGabor
from tfunroll.io.matrices import matrix_id
from tfunroll.layers import AdmmDad, GaborAdmm, Ista
from tfunroll.layers.gabor import GaborFrame
from tfunroll.operators import Dense, adjoint_error
from tfunroll.simulate.matrices import gaussian_matrix


def soft(values, threshold):
    return np.sign(values) * np.maximum(np.abs(values) - threshold, 0)


def literal_layers(y, matrix, analysis, layers, tau, rho):
    """The paper's layers, with their N×2N matrices, for one y."""
    eye = np.eye(len(analysis))
    inverse = np.linalg.inv(matrix.T @ matrix + rho * analysis.T @ analysis)
    w, b = rho * analysis @ inverse @ analysis.T, analysis @ inverse @ matrix.T @ y
    theta = np.hstack([eye - w, w])
    theta_tilde = np.vstack([theta, 0 * theta])
    first, second = np.vstack([eye, 0 * eye]), np.vstack([-eye, eye])
    v = np.zeros(2 * len(analysis))
    for _ in range(layers):
        v = theta_tilde @ v + first @ b + second @ soft(theta @ v + b, tau)
    u, z = np.split(v, 2)
    return inverse @ (matrix.T @ y + rho * analysis.T @ (z - u))


def built(layer):
    layer.build()
    return layer


@given(st.integers(2, 4), st.integers(1, 10), st.floats(1e-4, 0.5), st.floats(0.1, 3))
def test_the_fast_form_is_the_papers_layer_form(redundancy, layers, tau, rho):
    rng = np.random.default_rng(layers)
    matrix, y = rng.normal(size=(5, 12)), rng.normal(size=(3, 5))
    layer = built(AdmmDad(12, redundancy, layers, tau, rho, dtype="float64"))
    layer.analysis.assign(analysis := rng.normal(0, 0.4, layer.analysis.shape))
    expected = [literal_layers(row, matrix, analysis, layers, tau, rho) for row in y]
    np.testing.assert_allclose(layer(y, layer.factorise(matrix)), expected, atol=1e-12, rtol=0)


def test_the_gradient_passes_through_the_factorisation(rng):
    matrix, y, nudge = (rng.normal(size=shape) for shape in [(5, 12), (1, 5), (24, 12)])
    layer = built(AdmmDad(12, 2, 4, 0.05, dtype="float64"))
    layer.analysis.assign(analysis := rng.normal(0, 0.4, nudge.shape))
    with tf.GradientTape() as tape:
        total = tf.reduce_sum(layer(y, layer.factorise(matrix)))
    up, down = (
        literal_layers(y[0], matrix, analysis + step * nudge, 4, 0.05, 1).sum()
        for step in (1e-7, -1e-7)
    )
    slope = np.vdot(tape.gradient(total, layer.analysis.value), nudge)
    assert slope == pytest.approx((up - down) / 2e-7, rel=1e-5)


def test_ista_is_soft_thresholding_of_cosine_coefficients(rng):
    matrix, y = rng.normal(size=(6, 16)), rng.normal(size=6)
    code = np.zeros(16)
    for _ in range(7):
        gradient = matrix.T @ (y - matrix @ scipy.fft.idct(code, norm="ortho"))
        step = scipy.fft.dct(gradient, norm="ortho") / np.linalg.norm(matrix, 2) ** 2
        code = soft(code + step, 0.02)
    layer = built(Ista(16, 7, 0.02, dtype="float64"))
    decoded = layer(y[None], layer.factorise(matrix))[0]
    np.testing.assert_allclose(decoded, scipy.fft.idct(code, norm="ortho"), atol=1e-12)
    layer.dictionary.assign(2 * layer.dictionary)
    assert float(layer.penalty()) == pytest.approx(np.linalg.norm(3 * np.eye(16)))


@pytest.mark.parametrize(
    "layer", [AdmmDad(12, 3, 2, 0.1, 2.0), Ista(9, 3, 0.5), GaborAdmm(300, 3, 4)]
)
def test_layers_keep_their_configuration(layer):
    copy = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(layer))
    assert copy.get_config() == layer.get_config()


@pytest.mark.parametrize("weight", [0.0, 0.7])
def test_the_dense_operator_solves_in_closed_form(weight, rng):
    matrix, y, prior = (rng.normal(size=shape) for shape in [(17, 19), (2, 17), (2, 19)])
    stacked = np.vstack([matrix, weight**0.5 * np.eye(19)])
    gaps = np.hstack([y - prior @ matrix.T, 0 * prior])
    expected = prior + gaps @ np.linalg.pinv(stacked).T
    np.testing.assert_allclose(Dense(matrix).solve(y, prior, weight), expected, atol=1e-9)
    assert adjoint_error(Dense(matrix.astype(np.float32)), (2, 19)) < 1e-5


@pytest.mark.parametrize("window", [256, 512])
def test_the_gabor_frame_is_tight_and_finds_a_tone(window, rng):
    frame, signals = GaborFrame(window, 1024), rng.normal(size=(2, 1024)).astype(np.float32)
    coefficients = frame.analyse(signals)
    np.testing.assert_allclose(frame.synthesise(coefficients), signals, atol=1e-5)
    assert np.sum(np.square(coefficients)) == pytest.approx(np.sum(signals**2), rel=1e-5)
    tone = np.cos(2 * np.pi * 20.5 / window * np.arange(1024), dtype=np.float32)
    assert np.all(np.sum(np.square(frame.analyse(tone[None])), axis=2).argmax(-1) == 20)


def test_the_standard_matrices_never_change():
    assert matrix_id(gaussian_matrix(320, 800)) == "320x800-4cf1b5a34e200ee0"
    assert matrix_id(gaussian_matrix(480, 800)) == "480x800-938162a56461c45b"
    entries = gaussian_matrix(320, 800) * np.sqrt(320)
    assert [np.mean(entries**k) for k in (1, 2, 4)] == pytest.approx([0, 1, 3], abs=0.03)


def test_lmmse_is_the_posterior_mean(rng):
    matrix, y, lags = rng.normal(size=(8, 20)), rng.normal(size=8), 0.9 ** np.arange(20)
    precision = np.linalg.inv(scipy.linalg.toeplitz(lags)) + matrix.T @ matrix / 0.3**2
    expected = np.linalg.solve(precision, matrix.T @ y / 0.3**2)
    np.testing.assert_allclose(Lmmse(matrix, lags, 0.3)(y[None])[0], expected, atol=1e-5)


def test_gabor_l1_recovers_chirps_and_silence():
    times, matrix = np.arange(800) / 800, gaussian_matrix(320, 800)
    chirps = np.sin(2 * np.pi * np.outer([40, 130], times + 0.05 * times**2)) * np.hanning(800)
    frames = np.vstack([chirps.sum(axis=0), np.zeros(800)])
    decoded = WeightedGabor(matrix, 0.5 ** np.arange(800))(frames @ matrix.T, threads=2)
    np.testing.assert_allclose(decoded, frames, atol=0.02)
