import json
import shutil

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfunroll
from tfunroll.layers import (
    AnnealedStep,
    GradientStep,
    LeastSquaresStep,
    ResidualProx,
    ShrinkageProx,
)
from tfunroll.layers.filter_bank import FilterBank, mirror
from tfunroll.layers.precision import forced_precision
from tfunroll.models.card import Card
from tfunroll.models.folder import save_model
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.task import task_named

DESIGNS = [{}, {"sharing": "changing", "colour": False}, {"prox": "residual", "colour": False}]


def run(network, images, sigma=1.0):
    return np.asarray(network({"measurement": images, "sigma": np.full(len(images), sigma)}))


@pytest.mark.parametrize(
    "layer",
    [
        GradientStep(0.3),
        LeastSquaresStep(0.7),
        ResidualProx(4, 1, 3),
        ShrinkageProx(4, 2, guided=True),
        AnnealedStep(0.5),
    ],
)
def test_layers_serialise(layer):
    copy = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(layer))
    assert type(copy) is type(layer)
    assert copy.get_config() == layer.get_config()


@given(st.integers(1, 6), st.integers(1, 6), st.integers(0, 9), st.integers(0, 9))
def test_mirror_is_numpys_reflection(height, width, before, after):
    image = np.arange(height * width, dtype=np.float32).reshape(1, height, width, 1)
    expected = np.pad(image, [(0, 0), (before, after), (after, before), (0, 0)], "reflect")
    np.testing.assert_array_equal(mirror(image, (before, after), (after, before)), expected)


def test_filter_bank_matches_explicit_windows(rng):
    plane = rng.normal(size=(1, 12, 10, 1)).astype(np.float32)
    bank = FilterBank(8, 2, 20, width=4, policy="float32")
    analysis = bank(mirror(plane, (3, 3), (3, 3)))
    noise = bank.averaged([bank.noise(analysis, np.zeros((1, 6, 5, 4), np.float32))])

    filters = np.reshape(bank.transform, (64, 20))
    padded = np.pad(plane[0, ..., 0], 3, "reflect")
    total, count = np.zeros((2, *padded.shape))
    for top in range(0, 12, 2):
        for left in range(0, 10, 2):
            window = np.s_[top : top + 8, left : left + 8]
            response = padded[window].ravel() @ filters
            share = 1 / (1 + np.e * np.sqrt(1 + response**2))
            total[window] += (filters @ (share * response)).reshape(8, 8)
            count[window] += 1
    np.testing.assert_allclose(noise[0, ..., 0], (total / count)[3:-3, 3:-3], atol=1e-5)


@pytest.mark.parametrize("design", DESIGNS)
def test_any_shape_comes_back_and_batch_mates_do_not_matter(design, small_network, rng):
    network = small_network(**design)
    for shape in [(1, 1, 1), (2, 3, 2), (17, 19, 3), (5, 8, 4)]:
        images = rng.normal(size=(2, *shape)).astype(np.float32)
        together = run(network, images)
        assert together.shape == images.shape
        np.testing.assert_allclose(run(network, images[:1]), together[:1], atol=1e-4)


@pytest.mark.parametrize("scale", [1e-7, 1e5])
def test_units_and_offset_do_not_matter(scale, shipped, rng):
    images = rng.normal(0, 2, (1, 17, 19, 3)).astype(np.float32)
    moved = run(shipped, (images + 50) * scale, scale) / scale - 50
    np.testing.assert_allclose(moved, run(shipped, images), atol=2e-3)


def test_nothing_beyond_the_radius_is_seen(small_network, rng):
    network = small_network(blocks=2, iterations=1)
    images = np.repeat(rng.normal(size=(1, 8, 120, 1)).astype(np.float32), 5, axis=0)
    for phase in range(4):
        images[1 + phase, :, 60 + phase] += 100
    outputs = run(network, images)
    for phase in range(4):
        changed = np.flatnonzero(np.abs(outputs[1 + phase] - outputs[0]).max(axis=(0, 2)) > 1e-5)
        assert network.radius - 12 < np.abs(changed - 60 - phase).max() <= network.radius


def test_the_papers_network_has_the_papers_weights():
    network = UnrolledNetwork(task_named("denoise").architectures["paper"])
    lift, stage, project, alphas = 9 * 128 + 128, 9 * 128 * 128 + 2 * 128, 128 + 1, 4
    trainable = sum(np.size(weight) for weight in network.trainable_weights)
    assert trainable == lift + 4 * stage + project + alphas


def test_changing_weights_are_one_block_per_iteration(small_network):
    shared, changing = (small_network(iterations=3, sharing=way) for way in ("shared", "changing"))
    assert changing.count_params() - 3 == 3 * (shared.count_params() - 3)


@pytest.mark.parametrize(("sharing", "sources"), [("shared", [0]), ("changing", [0, 0, 1, 1])])
def test_a_block_inherits_from_the_one_at_its_stage(sharing, sources, small_network):
    parent, child = small_network(sharing="changing"), small_network(sharing=sharing, iterations=4)
    for index, prox in enumerate(parent.proxes):
        prox.fine[0].slope.assign(np.full(64, index))
    child.inherit(parent)
    assert [prox.fine[0].slope.numpy()[0] for prox in child.proxes] == sources


def test_shared_stages_keep_statistics_per_iteration(small_network, rng):
    network = small_network(prox="residual", colour=False)
    network.unroll(rng.normal(3, 1, (2, 8, 8, 1)), [1, 1], training=True)
    first, second = (np.array(each.moving_mean) for each in network.proxes[0].stages[0].statistics)
    assert first.any() and second.any() and not np.allclose(first, second)


def test_bfloat16_denoises_as_well_as_float32(shipped, camera, rng):
    with forced_precision("bfloat16"):
        rounded = tfunroll.load_model("denoise")
    assert rounded.proxes[0].first.compute_dtype == "bfloat16"
    clean = camera[None, :96, :96, None]
    noisy = clean + rng.normal(0, 3, clean.shape).astype(np.float32)
    exact, rough = (np.mean((run(each, noisy, 3) - clean) ** 2) for each in (shipped, rounded))
    assert rough == pytest.approx(exact, rel=0.01)


def test_plain_fit_trains_it(small_network, camera, rng):
    network = small_network(iterations=1, colour=False)
    clean = camera.reshape(10, 32, 10, 32, 1).swapaxes(1, 2).reshape(100, 32, 32, 1)
    inputs = {"measurement": clean + rng.normal(0, 25, clean.shape), "sigma": np.full(100, 25.0)}
    network.compile(keras.optimizers.Adam(3e-3), "mse")
    losses = network.fit(inputs, clean, batch_size=4, epochs=2, verbose=0).history["loss"]
    assert losses[1] < 0.9 * losses[0]


@pytest.mark.parametrize("design", DESIGNS)
def test_a_model_folder_round_trips(design, small_network, tmp_path, rng):
    network = small_network(**design)
    network.set_weights([weight + rng.uniform(0, 0.02) for weight in network.get_weights()])
    save_model(network, Card("denoise", {}, {}, {"name": "é"}), tmp_path)
    loaded, images = tfunroll.load_model(tmp_path), rng.normal(size=(1, 9, 9, 3))
    assert (loaded.architecture, loaded.card) == (network.architecture, network.card)
    np.testing.assert_array_equal(run(loaded, images), run(network, images))


def test_bad_model_folders_are_named(shipped, tmp_path):
    with pytest.raises(tfunroll.InputError, match="neither a shipped model"):
        tfunroll.load_model(tmp_path)
    shutil.copytree(shipped.folder, tmp_path, dirs_exist_ok=True)
    model, card = tmp_path / "model.keras", tmp_path / "card.json"
    model.write_bytes(model.read_bytes()[:5000])
    with pytest.raises(tfunroll.InputError, match="damaged"):
        tfunroll.load_model(tmp_path)
    card.write_text(json.dumps({"format_version": 99}))
    with pytest.raises(tfunroll.InputError, match="newer tfunroll"):
        tfunroll.load_model(tmp_path)
    card.write_text("[]")
    with pytest.raises(tfunroll.InputError, match="not a valid model card"):
        tfunroll.load_model(tmp_path)


def test_a_model_that_holds_code_is_refused(shipped, tmp_path):
    shutil.copy(shipped.folder / "card.json", tmp_path)
    layers = [keras.Input((1,)), keras.layers.Lambda(lambda x: x)]
    keras.Sequential(layers).save(tmp_path / "model.keras")
    with pytest.raises(tfunroll.InputError, match="holds code"):
        tfunroll.load_model(tmp_path)
