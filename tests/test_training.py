import errno
import os
import signal
from pathlib import Path

import filelock
import numpy as np
import pytest
import tensorflow as tf
from click.testing import CliRunner
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tfunroll
from tfunroll.deploy.export import export
from tfunroll.training.images.settings import ImageSettings
from tfunroll.training.recipe import Recipe
from train.denoise import main

SMALL = {"width": 8, "iterations": 1, "patch_size": 24, "verbose": False}

pytestmark = pytest.mark.usefixtures("without_exports")


@pytest.fixture(scope="module")
def images(camera):
    return list(camera.astype(np.uint8).reshape(4, 80, 4, 80).swapaxes(1, 2).reshape(16, 80, 80))


@pytest.fixture(scope="module")
def trained(images, tmp_path_factory):
    return tfunroll.fit(images, steps=60, out=tmp_path_factory.mktemp("run"), **SMALL)


def logged(folder, tag):
    events = EventAccumulator(str(folder / "logs"), {"tensors": 0}).Reload().Tensors(tag)
    return {event.step: tf.make_ndarray(event.tensor_proto) for event in events}


def test_the_command_trains_to_a_time_budget_and_says_where_things_are(tmp_path, monkeypatch):
    monkeypatch.setattr("tfunroll.training.tensorflow_run.export", export)
    monkeypatch.chdir(tmp_path)
    run = CliRunner().invoke(main, ["--minutes", "0.15", "--width", "8", "--iterations", "1"])
    assert run.exit_code == 0, run.output
    assert "PSNR" in run.stdout and "SURE" in run.stdout and "left" in run.stderr
    for name in ("before_after.png", "logs", "1"):
        path = Path("runs/denoise", name)
        assert str(path) in run.stdout and path.exists()
    card = tfunroll.load_model("runs/denoise").card
    assert card.training["command"] == (
        "tfunroll train denoise --minutes 0.15 --iterations 1 --width 8"
    )
    assert "CC0" in card.data["terms"]


def test_it_learns_and_tensorboard_shows_it(trained):
    psnr = logged(trained.folder, "psnr")
    assert psnr[60] > psnr[0] + 1
    sure, mse, rss, dof = (
        logged(trained.folder, f"risk/{x}")[60] for x in ("sure", "mse", "rss", "dof")
    )
    assert sure == pytest.approx(rss - 625 + 2 * 625 * dof, rel=1e-3)
    assert abs(sure - mse) < 30
    for tag in [
        "loss/training",
        "alpha/1",
        *(f"pictures/{x}" for x in ("input", "iteration 1", "error")),
    ]:
        assert 60 in logged(trained.folder, tag)


def test_an_interrupted_run_ends_with_the_same_weights(trained, images, tmp_path, monkeypatch):
    def press_ctrl_c(recipe, step, progress):
        if step == 29:
            signal.raise_signal(signal.SIGINT)
        return rate(recipe, step, progress)

    rate = Recipe.rate
    with monkeypatch.context() as patch:
        patch.setattr(Recipe, "rate", press_ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            tfunroll.fit(images, steps=60, out=tmp_path, **SMALL)
    with pytest.raises(tfunroll.InputError, match="seed was 0 and is now 1"):
        tfunroll.fit(images, steps=60, out=tmp_path, seed=1, **SMALL)
    with pytest.raises(tfunroll.InputError, match="data was 15 images"):
        tfunroll.fit([255 - image for image in images], steps=60, out=tmp_path, **SMALL)

    steps = []
    monkeypatch.setattr(Recipe, "rate", lambda *a: steps.append(a[1]) or rate(*a))
    resumed = tfunroll.fit(images, steps=60, out=tmp_path, **SMALL)
    assert steps == list(range(30, 60))
    for ours, theirs in zip(resumed.get_weights(), trained.get_weights(), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_finished_or_running_folder_is_never_written_to(trained, images, tmp_path):
    before = (trained.folder / "model.keras").read_bytes()
    with pytest.raises(tfunroll.InputError, match="finished model"):
        tfunroll.fit(images, steps=1, out=trained.folder, **SMALL)
    assert (trained.folder / "model.keras").read_bytes() == before
    with (
        filelock.FileLock(tmp_path / "checkpoints/.lock"),
        pytest.raises(tfunroll.InputError, match="another run"),
    ):
        tfunroll.fit(images, steps=1, out=tmp_path, **SMALL)


def test_a_diverging_run_stops_and_leaves_the_last_good_model(images, tmp_path):
    with pytest.raises(tfunroll.InputError, match="lower learning rate"):
        tfunroll.fit(images, steps=40, learning_rate=1e30, out=tmp_path, **SMALL)
    assert not (tmp_path / "model.keras").exists()
    assert np.isfinite(tfunroll.denoise(images[0], 25, tmp_path / "last_good").image).all()


def test_a_full_disk_is_named_and_the_run_resumes(trained, images, tmp_path, monkeypatch):
    def fail(*_):
        raise tf.errors.ResourceExhaustedError(None, None, f"ckpt; {os.strerror(errno.ENOSPC)}")

    with monkeypatch.context() as patch:
        patch.setattr("tfunroll.training.tensorflow_run.export", fail)
        with pytest.raises(tfunroll.InputError, match="disk is full"):
            tfunroll.fit(images, steps=60, out=tmp_path, **SMALL)
    resumed = tfunroll.fit(images, steps=60, out=tmp_path, **SMALL)
    for ours, theirs in zip(resumed.get_weights(), trained.get_weights(), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_the_paper_preset_trains_saves_and_predicts(images, tmp_path):
    settings = ImageSettings(preset="paper")
    assert settings.budget().steps == 50 * 230_400 // 256
    assert [settings.recipe().rate(0, epoch / 50) for epoch in (0, 39.9, 40)] == [1e-3, 1e-3, 1e-4]
    options = {"width": 8, "batch_size": 4, "samples": 10, "sharing": "changing", "iterations": 2}
    tfunroll.fit(np.array(images), preset="paper", steps=40, out=tmp_path, verbose=False, **options)
    losses = logged(tmp_path, "loss/training")
    assert losses[40] < losses[8] / 2
    assert tfunroll.denoise(images[0], 25, tmp_path).image.shape == images[0].shape


@pytest.mark.slow
def test_sure_learns_from_one_noisy_picture(trained, camera, rng, tmp_path):
    noisy, fresh = camera * 100 + rng.normal(0, 1500, (2, *camera.shape))
    options = {"loss": "sure", "steps": 150, "learning_rate": 3e-3, "verbose": False}
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "checkpoints/seen.txt").write_text("read-before-an-interruption")
    adapted = tfunroll.fit([noisy], init=trained.folder, out=tmp_path, **options)
    before, after = (tfunroll.denoise(fresh, 1500, model) for model in (trained, adapted))
    assert np.std(after.image - camera * 100) < 0.98 * np.std(before.image - camera * 100)
    assert adapted.card.data["pretrained_on"] == trained.card.data
    assert after.risk.method == "SURE"
    seen = (tmp_path / "checkpoints/seen.txt").read_text().split()
    assert len(seen) > 1 and set(seen) <= set(adapted.card.data["noisy_pictures"])
    assert "saw this picture" in tfunroll.denoise(noisy, 1500, tmp_path).risk.reason


@pytest.mark.parametrize("counterpart", ["clean", "repeat"])
def test_it_learns_from_pairs_of_files(counterpart, trained, camera, rng, tmp_path):
    noisy, second, fresh = np.float32(rng.poisson(camera / 20, (3, *camera.shape)))
    for name, picture in {"noisy": noisy, "clean": camera, "repeat": second}.items():
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "a.npy", picture)
    options = {counterpart: tmp_path / counterpart, "steps": 60, "learning_rate": 3e-3}
    adapted = tfunroll.fit(tmp_path / "noisy", init=trained.folder, out=tmp_path / "out", **options)
    before, after = (tfunroll.denoise(fresh, model=model).image for model in (trained, adapted))
    assert np.std(after - camera / 20) < 0.98 * np.std(before - camera / 20)
    assert f"--{counterpart} {counterpart}" in adapted.card.training["command"]
    np.save(tmp_path / "noisy/b.npy", noisy)
    with pytest.raises(tfunroll.InputError, match=r"b\.npy has no counterpart"):
        tfunroll.fit(tmp_path / "noisy", out=tmp_path / "other", **options)


def test_it_learns_from_simulated_instruments(images, tmp_path):
    model = tfunroll.fit(images, noise="real", steps=40, out=tmp_path, **SMALL)
    losses = logged(tmp_path, "loss/validation")
    assert model.architecture.real_noise and losses[40] < losses[0] - 0.05


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data", "missing"], "no such file"),
        (["--data", "."], "no image"),
        (["--sigma", "-5"], "sigma must be"),
        (["--minutes", "nan"], "minutes must be"),
        (["--steps", "5", "--minutes", "1"], "not both"),
        (["--loss", "sure"], "--data"),
        (["--data", ".", "--clean", ".", "--repeat", "."], "one of"),
        (["--noise", "real", "--sigma", "5"], "every level"),
        (["--init", "denoise", "--width", "3"], "another network"),
    ],
)
def test_bad_settings_get_one_line(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = CliRunner().invoke(main, arguments)
    assert run.exit_code == 1 and message in run.stderr and run.stderr.count("\n") == 1
    assert not list(tmp_path.iterdir())
