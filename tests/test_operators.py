"""Every test here runs on each entry of CASES, whose references owe nothing to the operators."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
import tensorflow as tf
from keras import ops
from PIL import Image

import tfunroll
from tfunroll.layers import GradientStep, LeastSquaresStep
from tfunroll.models.card import Card
from tfunroll.models.folder import save_model
from tfunroll.models.presets import Architecture
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.operators import (
    CircularBlur,
    Downsampling,
    Fourier,
    Identity,
    OpenBlur,
    Operator,
    Sense,
    Toeplitz,
    adjoint_error,
    check_adjoint,
)
from tfunroll.restore.mri.samplings import Nufft
from tfunroll.restore.mri.slices import as_channels, as_complex
from tfunroll.simulate.scanner import complex_noise

ODD = np.random.default_rng(0).dirichlet(np.ones(15)).reshape(5, 3)
EVEN = np.random.default_rng(1).dirichlet(np.ones(8)).reshape(2, 4)
WITH_ZEROS = np.array([[0.5, 0, 0.5]])


class Differences(Operator):
    """A user's operator: only `forward` and `adjoint`."""

    def forward(self, image):
        return image - 0.5 * ops.roll(image, 1, axis=1)

    def adjoint(self, measurement):
        return measurement - 0.5 * ops.roll(measurement, -1, axis=1)


class Case(NamedTuple):
    operator: Operator
    reference: Callable
    """Φ on one (height, width, 2) array."""
    image_sides: Callable = lambda height, width: (height, width)
    """From the sides of the measurement."""


def each_channel(function):
    return lambda image: np.dstack([function(plane) for plane in np.moveaxis(image, -1, 0)])


def circular(kernel):
    wrapped = each_channel(lambda x: scipy.ndimage.convolve(x, kernel, mode="wrap"))
    return Case(CircularBlur(kernel), wrapped)


def open_(kernel):
    return Case(
        OpenBlur(kernel),
        each_channel(lambda x: scipy.signal.convolve2d(x, kernel, "valid")),
        lambda *sides: tuple(np.add(sides, kernel.shape) - 1),
    )


def shrinking(factor, box):
    def pillow(image):
        # Pillow's bicubic is MATLAB's, except that it does not mirror the border.
        padded = np.pad(image, 2 * factor, "symmetric").astype(np.float32)
        size = [side // factor for side in padded.shape[::-1]]
        method = Image.Resampling.BOX if box else Image.Resampling.BICUBIC
        return np.asarray(Image.fromarray(padded).resize(size, method))[2:-2, 2:-2]

    return Case(
        Downsampling(factor, box), each_channel(pillow), lambda h, w: (factor * h, factor * w)
    )


def mask_of(rows, columns, xp=np):
    return xp.not_equal((3 * xp.arange(rows)[:, None] + xp.arange(columns)) % 4, 1)


def maps_of(rows, columns, xp=np):
    index = xp.arange(3 * rows * columns * 2, dtype="float32")
    return xp.reshape(xp.sin(index) / 2, (3, rows, columns, 2))


class Sampled(Operator):
    """`Fourier` or `Sense`, with a mask and sensitivities for whatever size comes."""

    def __init__(self, coils):
        self.coils = coils

    def at(self, values):
        sides = ops.shape(values)[-3:-1]
        mask = mask_of(*sides, ops)
        return Sense(mask, maps_of(*sides, ops)[None]) if self.coils else Fourier(mask)

    def forward(self, image):
        return self.at(image).forward(image)

    def adjoint(self, measurement):
        return self.at(measurement).adjoint(measurement)

    def solve(self, measurement, prior, weight):
        return self.at(prior).solve(measurement, prior, weight)


def sampling(coils):
    def numpy(image):
        seen = image @ [1, 1j] * (maps_of(*image.shape[:2]) @ [1, 1j] if coils else 1)
        spectrum = np.fft.fft2(np.fft.ifftshift(seen, (-2, -1)), norm="ortho")
        kspace = np.fft.fftshift(spectrum, (-2, -1)) * mask_of(*image.shape[:2])
        return np.stack([kspace.real, kspace.imag], axis=-1)

    return Case(Sampled(coils), numpy)


CASES = {
    "identity": Case(Identity(), lambda x: x),
    "own": Case(Differences(), lambda x: x - 0.5 * np.roll(x, 1, axis=0)),
    "circular": circular(ODD),
    "circular even": circular(EVEN),
    "circular with zeros": circular(WITH_ZEROS),
    "open": open_(ODD),
    "open even": open_(EVEN),
    "bicubic 2": shrinking(2, box=False),
    "bicubic 3": shrinking(3, box=False),
    "bicubic 4": shrinking(4, box=False),
    "box 3": shrinking(3, box=True),
    "box 4": shrinking(4, box=True),
    "fourier": sampling(coils=False),
    "sense": sampling(coils=True),
}


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


def problem(case, rng, sides=(5, 3)):
    """A batch of two-channel measurements and priors."""
    image = np.zeros((*case.image_sides(*sides), 2))
    shapes = case.reference(image).shape, image.shape
    return [rng.normal(size=(2, *shape)).astype(np.float32) for shape in shapes]


def dense(case, image):
    basis = np.eye(image[0].size).reshape(-1, *image.shape[1:])
    return np.array([case.reference(each).ravel() for each in basis]).T


def apply(matrix, images, like):
    return np.reshape(images.reshape(len(images), -1) @ matrix.T, like.shape)


def dense_solve(case, y, x, weight):
    matrix = dense(case, x)
    inverse = np.linalg.inv(matrix.T @ matrix + weight * np.eye(matrix.shape[1]))
    return apply(inverse, apply(matrix.T, y, x) + weight * x, x)


@pytest.mark.parametrize("sides", [(1, 1), (2, 6), (17, 19)])
def test_forward_is_the_reference_and_adjoint_its_transpose(case, sides, rng):
    y, x = problem(case, rng, sides)
    result = case.operator.forward(tf.constant(x))
    np.testing.assert_allclose(result[1], case.reference(x[1]), atol=1e-5)
    assert adjoint_error(case.operator, x.shape) < 1e-5
    assert case.operator.start(tf.constant(y)).shape == x.shape


def test_a_flat_picture_starts_flat(case, rng):
    grey = np.full_like(problem(case, rng)[1], 7)
    np.testing.assert_allclose(case.operator.start(case.operator.forward(grey)), grey, atol=1e-4)


@pytest.mark.parametrize(("scale", "weight"), [(1e-7, 0.3), (1, 0.003), (1e5, 0.3)])
def test_solve_matches_a_dense_solve_at_any_scale(case, scale, weight, rng):
    y, x = problem(case, rng)
    solved = case.operator.solve(tf.constant(scale * y), tf.constant(scale * x), weight)
    np.testing.assert_allclose(solved / scale, dense_solve(case, y, x, weight), atol=2e-3)


def test_gradients_of_solve_are_right_and_finite_on_a_blank_image(case, rng):
    y, x = problem(case, rng)
    y[0], x[0] = 0, 0
    prior, weight = tf.constant(x), tf.constant(0.3)
    with tf.GradientTape() as tape:
        tape.watch([prior, weight])
        solved = case.operator.solve(tf.constant(y), prior, weight)
        total = tf.reduce_sum(solved * x)
    to_prior, to_weight = tape.gradient(total, [prior, weight])
    assert not np.any(solved[0])
    np.testing.assert_allclose(to_prior, dense_solve(case, 0 * y, x, 0.3), atol=5e-3)
    above, below = (np.sum(dense_solve(case, y, x, 0.3 + step) * x) for step in (1e-3, -1e-3))
    assert float(to_weight) == pytest.approx((above - below) / 2e-3, rel=0.01, abs=0.01)


def test_steps_follow_their_equations(case, rng):
    y, x = problem(case, rng)
    matrix = dense(case, x)
    expected = x + 0.8 * apply(matrix.T, y - apply(matrix, x, y), x)
    np.testing.assert_allclose(GradientStep(0.8)(x, y, operator=case.operator), expected, atol=1e-5)
    solved = LeastSquaresStep(0.8)(x, y, operator=case.operator)
    np.testing.assert_allclose(solved, dense_solve(case, y, x, 0.2 / 0.8), atol=2e-4)


def test_a_saved_graph_solves_at_any_size(case, rng, tmp_path):
    module = tf.Module()
    module.solve = tf.function(
        lambda y, x: case.operator.solve(y, x, 0.3),
        [tf.TensorSpec([None] * (each.ndim - 1) + [2]) for each in problem(case, rng)],
        autograph=False,
    )
    tf.saved_model.save(module, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    for sides in [(5, 3), (2, 6)]:
        y, x = problem(case, rng, sides)
        np.testing.assert_allclose(loaded.solve(y, x), dense_solve(case, y, x, 0.3), atol=2e-4)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    network = UnrolledNetwork(Architecture(step="annealed", width=4, iterations=1, colour=False))
    network.set_weights([weight + 0.01 for weight in network.get_weights()])
    save_model(network, Card("reconstruct", {}, {}, {}), tmp_path_factory.mktemp("model"))
    return network


def test_a_saved_model_restores_alike_in_any_units(case, saved, rng):
    y = problem(case, rng)[0][0]
    expected = tfunroll.reconstruct(y, case.operator, saved, sigma=0.1).image
    loaded = tfunroll.reconstruct(1e-7 * y, case.operator, saved.folder, sigma=1e-8).image
    np.testing.assert_allclose(loaded * 1e7, expected, atol=5e-3)


@pytest.mark.parametrize("factor", [1e-5, 300])
def test_the_scale_of_the_operator_does_not_matter(factor, saved, rng):
    y = rng.integers(0, 255, (9, 8), np.uint8)
    own = SimpleNamespace(
        forward=lambda x: factor * Differences().forward(x),
        adjoint=lambda y: factor * Differences().adjoint(y),
    )
    for plain, scaled in [(Differences(), own), (OpenBlur(ODD), OpenBlur(factor * ODD))]:
        expected = tfunroll.reconstruct(y, plain, saved, sigma=5).image
        result = tfunroll.reconstruct(factor * np.float32(y), scaled, saved, sigma=5 * factor)
        assert expected.dtype == np.float32 and result.sigma == pytest.approx(5 * factor)
        np.testing.assert_allclose(result.image, expected, atol=0.2)


def test_complex_measurements_give_the_operators_kind_of_image(saved, rng):
    image = np.outer(np.hanning(9), np.hanning(8))
    turns = np.exp(2j * np.pi * rng.random((9, 8, 1))).astype("complex64")
    turning = SimpleNamespace(forward=lambda x: x * turns, adjoint=lambda y: y * turns.conj())
    of_real = SimpleNamespace(
        forward=lambda x: tf.complex(x, 0.0) * turns,
        adjoint=lambda y: tf.math.real(y * turns.conj()),
    )
    spectrum = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(image), norm="ortho"))
    for operator, y, expected in [
        (turning, 1j * image * turns[..., 0], 1j * image),
        (of_real, image * turns[..., 0], image),
        (Fourier(np.ones((9, 8))), 1j * spectrum, 1j * image),
    ]:
        result = tfunroll.reconstruct(y, operator, saved, sigma=1e-3)
        assert result.image.dtype == expected.dtype and result.sigma == pytest.approx(1e-3)
        np.testing.assert_allclose(result.image, expected, atol=0.2)


def test_nufft_and_toeplitz_match_the_explicit_matrix(rng):
    sides, positions = (5, 4), rng.uniform(-0.5, 0.5, (30, 2))
    pixels = np.indices(sides).reshape(2, -1).T - np.array(sides) // 2
    transform = np.exp(-2j * np.pi * positions @ pixels.T) / 20**0.5
    maps, prior = complex_noise((2, 3, *sides), rng), complex_noise((2, *sides), rng)
    nufft = Nufft(positions, sides, np.arange(30))
    np.testing.assert_allclose(nufft.forward(prior), prior.reshape(2, -1) @ transform.T, atol=1e-3)
    matrix = np.block([[transform * each.ravel() for each in coil] for coil in maps.swapaxes(0, 1)])
    weighted = matrix.conj().T * np.tile(nufft.weights, 3)
    y = complex_noise((3, 30), rng)
    gridded = np.sum(maps.conj() * nufft.gridded(y), axis=1)
    np.testing.assert_allclose(gridded.ravel(), weighted @ y.ravel(), atol=1e-3)
    operator = Toeplitz(nufft.response, as_channels(maps))
    solved = operator.solve(tf.constant(as_channels(gridded)), tf.constant(as_channels(prior)), 0.3)
    expected = np.linalg.solve(
        weighted @ matrix + 0.3 * np.eye(40), (gridded + 0.3 * prior).ravel()
    )
    np.testing.assert_allclose(as_complex(solved).ravel(), expected, atol=3e-3)


def test_each_image_of_a_batch_may_have_its_own_kernel(rng):
    images = rng.normal(size=(2, 7, 6, 1)).astype(np.float32)
    kernels = np.stack([ODD, ODD[::-1]])
    for image, kernel, result in zip(
        images, kernels, CircularBlur(kernels).forward(images), strict=True
    ):
        np.testing.assert_allclose(result, circular(kernel).reference(image), atol=1e-5)


@pytest.mark.parametrize(
    ("adjoint", "message"),
    [
        (Differences().forward, "dot test"),
        (lambda y: 1.01 * Differences().adjoint(y), "dot test"),
        (lambda y: y[:, 1:], "returns"),
    ],
)
def test_the_adjoint_check_catches_mistakes(adjoint, message):
    operator = Differences()
    check_adjoint(operator, (1, 300, 300, 1))
    operator.adjoint = adjoint
    with pytest.raises(tfunroll.InputError, match=message):
        check_adjoint(operator, (1, 300, 300, 1))
