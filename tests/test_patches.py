import logging

import numpy as np
import pytest
import scipy.ndimage
import tensorflow as tf
from pictures import as_jpeg
from PIL import Image

from tfunroll import InputError
from tfunroll.io.sources import list_sources
from tfunroll.training import corpus
from tfunroll.training.images import patches
from tfunroll.training.images.noisy import Paired, Sure
from tfunroll.training.images.supervised import Supervised
from tfunroll.training.recipe import Recipe


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    monkeypatch.setattr(patches, "ROUND_PIXELS", 5 * 4 * 16**2)


def pipeline(images, objective=None, **recipe):
    objective = objective or Supervised(25.0)
    source = corpus.Corpus(images, None, objective.prepare)
    return patches.Patches(source, objective, Recipe(patch_size=16, **recipe), seed=3)


def take(stream, count, first=0, key="clean"):
    return [stream.batch(step)[key] for step in range(first, first + count)]


def flat_images(count):
    return [np.full((24, 24), value, np.uint8) for value in range(count)]


def test_any_step_is_reached_without_replay(rng):
    shapes = [(40, 50), (30, 30, 3)] * 6
    stream = pipeline(
        [rng.integers(256, size=shape, dtype=np.uint8) for shape in shapes], Supervised()
    )
    whole, resumed = take(stream, 24, key="measurement"), take(stream, 17, 7, key="measurement")
    assert {batch.shape[-1] for batch in whole} == {1, 3}
    for expected, batch in zip(whole[7:], resumed, strict=True):
        np.testing.assert_array_equal(batch, expected)


def test_noise_is_fresh_unclipped_and_of_the_stated_level():
    first, second = (
        b["measurement"] - b["clean"] for b in map(pipeline(flat_images(9)).batch, (0, 1))
    )
    assert np.std(first) == pytest.approx(25, rel=0.1) and np.min(first) < -40
    assert abs(np.corrcoef(np.ravel(first), np.ravel(second))[0, 1]) < 0.15


def test_a_folder_larger_than_the_cache_is_all_seen_but_for_validation(monkeypatch):
    monkeypatch.setattr(corpus, "CACHE_BYTES", 3 * 24**2)
    monkeypatch.setattr(patches, "ROUND_BYTES", 1)
    stream = pipeline(flat_images(30))
    seen = set(np.unique(take(stream, 40)))
    held_out = {plane.max() for plane in stream.corpus.validation}
    assert len(held_out) == 3 and seen == set(range(30)) - held_out
    assert len(stream.corpus._cache) == 3


def test_a_single_picture_gives_up_a_strip_for_validation():
    stream = pipeline([np.arange(100, dtype=np.uint8)[:, None].repeat(40, axis=1)])
    assert np.max(take(stream, 30)) < stream.corpus.validation[0].min() == 80


@pytest.mark.parametrize("samples", [3, 50])
def test_samples_fixes_the_patches(samples, rng):
    images = list(rng.integers(256, size=(10, 60, 60), dtype=np.uint8))
    batches = take(pipeline(images, samples=samples), 60)
    assert len({patch.tobytes() for batch in batches for patch in batch}) == samples


def test_bad_files_are_skipped_and_reported(tmp_path, caplog):
    (tmp_path / "broken.png").write_text("not a picture")
    with pytest.raises(InputError, match=r"too few usable images.*broken\.png"):
        pipeline(list_sources(tmp_path))
    Image.fromarray(np.full((30, 30), 7, np.uint8)).save(tmp_path / "good.png")
    Image.fromarray(np.zeros((4, 4), np.uint8)).save(tmp_path / "icon.png")
    with caplog.at_level(logging.WARNING):
        assert np.unique(take(pipeline(list_sources(tmp_path)), 3)) == [7]
    assert sorted("icon" in message for message in caplog.messages) == [False, True]


@pytest.mark.parametrize("blur", [0, 0.6])
def test_the_sure_loss_and_its_gradient_match_the_true_errors(blur, rng):
    class SoftThreshold:
        level = tf.Variable(0.5)

        def unroll(self, noisy, *_, **__):
            smooth = tf.nn.avg_pool2d(noisy, 2, 1, "SAME")
            return [tf.sign(smooth) * tf.nn.relu(tf.abs(smooth) - self.level)]

    clean = 4 * (rng.random((100, 100, 1)) < 0.1).astype(np.float32).repeat(8, 0).repeat(8, 1)
    noise = scipy.ndimage.gaussian_filter(rng.standard_normal(clean.shape, np.float32), blur)
    objective, network = Sure(None if blur else 1), SoftThreshold()
    (plane,) = objective.prepare(clean + noise)
    example = tf.nest.map_structure(tf.constant, objective.example(plane[None], rng))
    with tf.GradientTape(persistent=True) as tape:
        estimated = objective.loss(network, example, training=True)[0]
        errors = network.unroll(example["measurement"])[0] - clean / objective.noises[0][1].sigma
        true = tf.reduce_mean(errors**2)
    assert float(estimated) == pytest.approx(float(true), abs=0.15 if blur else 0.02)
    gradients = [float(tape.gradient(loss, network.level)) for loss in (estimated, true)]
    assert gradients[0] == pytest.approx(gradients[1], abs=0.1)


def test_sure_ignores_clipped_regions_and_refuses_coding_errors(camera, rng):
    clean = np.repeat([[0] * 60 + [128] * 60], 120, axis=0)[..., None]
    intact = Sure(20).prepare((clean + rng.normal(0, 20, clean.shape)).clip(0, 255))[0][..., 2]
    assert not intact[:, :55].any() and intact[:, 65:].all()
    with pytest.raises(InputError, match="lossy compression"):
        Sure().prepare(as_jpeg(camera, 30)[..., None])


def test_sure_drops_constant_channels_and_doubts_a_sigma_in_other_units(rng):
    two_colours = rng.normal(50, 2, (80, 80, 3)) * [1, 1, 0]
    assert [plane[..., 2].mean() for plane in Sure(2).prepare(two_colours)] == [1, 1]
    with pytest.raises(InputError, match="in its units"):
        Sure(25).prepare(two_colours)


def test_a_counterpart_gets_the_noisy_pictures_scale_or_is_refused(camera, rng):
    noisy, second = rng.normal(camera, 30, (2, *camera.shape))
    (plane,) = Paired(30).prepare(np.dstack([noisy, 3 * second + 500]))
    np.testing.assert_allclose(30 * plane[..., 2], second, atol=3)
    with pytest.raises(InputError, match="same scene"):
        Paired(30).prepare(np.dstack([noisy, second.T]))


@pytest.mark.parametrize("bad", range(10))
def test_a_bad_image_is_never_the_one_held_out(bad):
    images = flat_images(10)
    images[bad] = np.full((24, 24), np.nan)
    assert len(pipeline(images).corpus.validation) == 1
