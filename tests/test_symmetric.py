import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage

from tfunroll.errors import InputError
from tfunroll.layers.symmetric import SymmetricConv2D, SymmetricDense
from tfunroll.theory.gram import analysis_matrix

LAYERS = [
    pytest.param(SymmetricDense, {"units": 7}, (5,), id="dense"),
    pytest.param(SymmetricConv2D, {"filters": 3}, (4, 5, 2), id="circular"),
    pytest.param(SymmetricConv2D, {"filters": 3, "padding": "zeros"}, (4, 5, 2), id="zeros"),
]
every_layer = pytest.mark.parametrize(("kind", "options", "shape"), LAYERS)


@pytest.fixture(autouse=True)
def seeded_weights():
    keras.utils.set_random_seed(0)


@every_layer
@pytest.mark.parametrize("alpha", [0, 0.3])
def test_output_and_masks_follow_the_recurrence(kind, options, shape, alpha, rng):
    layer = kind(**options, iterations=3, alpha=alpha, dtype="float64")
    y = rng.normal(size=(2, *shape))
    output, masks = layer.unroll(y)

    w = analysis_matrix(layer, shape)
    x = flat = y.reshape(2, -1)
    for t in range(3):
        s = alpha * flat + (1 - alpha) * x
        z = s @ w.T
        clear = abs(z) > 1e-12
        np.testing.assert_array_equal(masks.numpy()[:, t].reshape(2, -1)[clear], z[clear] > 0)
        x = s - np.maximum(z, 0) @ w
    np.testing.assert_allclose(output, x.reshape(y.shape), atol=1e-13)
    np.testing.assert_array_equal(layer(y), output)


@pytest.mark.parametrize(("padding", "mode"), [("circular", "wrap"), ("zeros", "constant")])
@pytest.mark.parametrize(("k", "size"), [(1, (3, 2)), (2, (4, 3)), (3, (5, 6)), (5, (1, 3))])
def test_convolution_matches_scipy_and_has_an_exact_adjoint(padding, mode, k, size, rng):
    layer = SymmetricConv2D(3, k, padding=padding, dtype="float64")
    x, z = rng.normal(size=(1, *size, 2)), rng.normal(size=(1, *size, 3))
    layer.build(x.shape)
    kernel, analysed = layer.kernel.numpy(), layer.analyse(x).numpy()
    for f in range(3):
        expected = sum(
            ndimage.correlate(x[0, ..., c], kernel[..., c, f], mode=mode, origin=k % 2 - 1)
            for c in range(2)
        )
        np.testing.assert_allclose(analysed[0, ..., f], expected, atol=1e-13)
    assert np.vdot(analysed, z) == pytest.approx(np.vdot(x, layer.synthesise(z)), rel=1e-11)


@every_layer
def test_initial_weights_are_stable(kind, options, shape):
    assert np.linalg.norm(analysis_matrix(kind(**options), shape), 2) <= 1 + 1e-5


@every_layer
def test_saved_model_keeps_its_settings_and_precision(kind, options, shape, rng, tmp_path):
    layer = kind(**options, iterations=2, alpha=0.25, dtype="float64")
    model = keras.Sequential([keras.Input(shape, dtype="float64"), layer])
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    y = rng.normal(size=(2, *shape))
    assert loaded(y).dtype == "float64"
    np.testing.assert_array_equal(loaded(y), model(y))


@every_layer
def test_mixed_precision(kind, options, shape, rng):
    low, full = kind(**options, dtype="mixed_bfloat16"), kind(**options)
    y = rng.normal(size=(2, *shape))
    output = low(y)
    full.build(y.shape)
    full.set_weights(low.get_weights())
    assert output.dtype == "bfloat16"
    np.testing.assert_allclose(tf.cast(output, "float32"), full(y), atol=0.1)


@pytest.mark.parametrize("padding", ["circular", "zeros"])
def test_one_graph_serves_any_image_size(padding, rng):
    layer = SymmetricConv2D(2, iterations=2, padding=padding)
    layer.build((None, None, None, 1))
    signature = [tf.TensorSpec((None, None, None, 1))]
    graph = tf.function(layer, input_signature=signature, autograph=False)
    for size in [(4, 7), (2, 1)]:
        y = rng.normal(size=(1, *size, 1)).astype("float32")
        np.testing.assert_allclose(graph(y), layer(y), atol=1e-5)


def test_fit_learns_to_remove_noise(rng):
    clean = np.ones((32, 6, 6, 1)) * rng.normal(size=(32, 1, 1, 1))
    noisy = clean + 0.3 * rng.normal(size=clean.shape)
    model = keras.Sequential([SymmetricConv2D(4, iterations=2)])
    model.compile(keras.optimizers.Adam(0.02), "mse", jit_compile=False)
    history = model.fit(noisy, clean, batch_size=4, epochs=5, verbose=0)
    assert history.history["loss"][-1] < 0.3**2 / 2


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: SymmetricDense(0), "units must be a positive integer"),
        (lambda: SymmetricDense(2, iterations=1.5), "iterations must be a positive integer"),
        (lambda: SymmetricDense(2, alpha=1.1), "alpha must be between"),
        (lambda: SymmetricDense(2, alpha=np.nan), "alpha must be between"),
        (lambda: SymmetricConv2D(2, (3, 3)), "kernel_size must be a positive integer"),
        (lambda: SymmetricConv2D(2, padding="same"), "padding must be"),
        (lambda: SymmetricConv2D(2)(np.zeros((4, 4))), "batch, height, width, channels"),
    ],
)
def test_bad_settings_are_refused(action, message):
    with pytest.raises(InputError, match=message):
        action()


def test_a_built_layer_refuses_other_channels():
    layer = SymmetricConv2D(2)
    layer.build((1, 4, 4, 1))
    with pytest.raises(InputError, match="built for 1 channels, got 2"):
        layer(np.zeros((1, 4, 4, 2)))
