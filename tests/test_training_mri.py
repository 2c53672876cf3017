import json

import numpy as np
import pytest
from click.testing import CliRunner

import tfunroll
from tfunroll.io.mri import Hints, to_images, to_kspace
from tfunroll.restore.mri.slices import Slice
from tfunroll.simulate.masks import as_mask
from tfunroll.simulate.phantoms import phantom
from tfunroll.simulate.scanner import random_coils
from tfunroll.training.mri.settings import MriSettings
from tfunroll.training.mri.simulated import SimulatedScans
from tfunroll.training.mri.slices import split
from tfunroll.training.mri.ssdu import SsduSplitter, with_sensitivities
from train.mri import main

SMALL = {"task": "mri", "width": 8, "iterations": 2, "verbose": False}


pytestmark = pytest.mark.usefixtures("without_exports")


@pytest.fixture(scope="module")
def images():
    rng = np.random.default_rng(0)
    return [phantom(48, rng) for _ in range(12)]


def gain(model, mask):
    image = phantom(48, np.random.default_rng(9))
    kspace = mask * to_kspace(image)
    result = tfunroll.reconstruct_mri(kspace, model=model).image
    return np.linalg.norm(to_images(kspace) - image) / np.linalg.norm(result - image)


@pytest.mark.slow
def test_with_no_data_it_learns_from_phantoms_and_says_so(tmp_path, caplog, rng):
    options = "--steps 150 --width 8 --iterations 2 --patch-size 64 --coils 1 --mask poisson:30"
    run = CliRunner().invoke(
        main, [*options.split(), "--learning-rate=0.01", "--out", str(tmp_path)]
    )
    assert run.exit_code == 0, run.output
    assert "phantoms" in caplog.text and "PSNR" in run.stdout
    assert json.loads((tmp_path / "card.json").read_text())["data"]["name"] == "generated phantoms"
    assert gain(tmp_path, as_mask("poisson:30", (48, 48), rng)) > 1.05


def test_ssdu_learns_from_undersampled_kspace_alone(images, tmp_path, rng):
    scans = [to_kspace(image) * as_mask("poisson:30", (48, 48), rng) for image in images]
    with pytest.raises(tfunroll.InputError, match="--loss ssdu"):
        np.save(tmp_path / "scan.npy", scans[0])
        tfunroll.fit([tmp_path / "scan.npy"] * 2, out=tmp_path / "refused", **SMALL)
    model = tfunroll.fit(scans, loss="ssdu", steps=150, learning_rate=0.01, out=tmp_path, **SMALL)
    assert gain(model, as_mask("poisson:30", (48, 48), rng)) > 1.05


def test_the_paper_preset_is_the_papers_and_trains(images, tmp_path, rng):
    recipe = MriSettings(task="mri", preset="paper").recipe()
    assert (recipe.mask, recipe.coils, recipe.sigma) == ("variable-density:20", 1, 0)
    options = {"task": "mri", "preset": "paper", "width": 4, "samples": 3, "verbose": False}
    model = tfunroll.fit(images, steps=5, out=tmp_path, **options)
    assert (model.architecture.iterations, model.card.data["slices"]) == (5, 3)
    assert np.isfinite(gain(tmp_path, as_mask("radial:25", (48, 48), rng)))


def test_a_batch_depends_on_the_seed_and_the_step_alone(images):
    experiment = MriSettings(images, task="mri", width=4).experiment()
    resumed, (*_, third) = experiment.batch(3), map(experiment.batch, range(4))
    for name in third:
        np.testing.assert_array_equal(third[name], resumed[name])


def test_examples_are_what_their_coils_mask_and_noise_say(images, rng):
    batch = SimulatedScans((40, 36), None, 10, 3, augment=True).batch(images[:4], rng)
    mask = np.broadcast_to(batch["mask"][:, None], batch["kspace"].shape)
    noise = batch["kspace"] - to_kspace(batch["sensitivities"] * batch["clean"][:, None])
    assert not batch["kspace"][~mask].any()
    assert noise[mask].std() == pytest.approx(10 / 255, rel=0.1)
    assert np.abs(batch["clean"].imag).max() > 0.1


def test_held_samples_are_hidden_and_stand_for_the_missing_ones(images, rng):
    mask = as_mask("random-lines:50", (48, 48), rng)
    prepared = with_sensitivities(
        Slice(mask * to_kspace(random_coils(2, (48, 48), rng) * images[0]))
    )
    batch = SsduSplitter((48, 48)).batch([prepared] * 200, rng)
    held = batch["weights"] > 0
    assert not (held & batch["mask"]).any() and not (held & ~mask).any()
    assert (held == held[:, :1]).all()
    assert batch["weights"].sum(axis=(1, 2)).mean() == pytest.approx((~mask).sum(), rel=0.2)
    assert SsduSplitter((40, 52)).batch([prepared], rng)["sensitivities"].shape == (1, 2, 40, 52)


def test_a_volumes_slices_are_held_out_together(images, tmp_path):
    for name in "abc":
        np.savez(tmp_path / f"{name}.npz", image=np.array(images[:4]))
    training, validation = (
        {entry.source for entry in part} for part in split(tmp_path, None, Hints(), True)
    )
    assert len(training) == 2 and len(validation) == 1 and not training & validation


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--loss ssdu", "--data"),
        ("--mask spiral:20", "neither a file nor"),
        ("--samples 9999", "there are"),
        ("--init denoise", "another network"),
        ("--data missing", "no such"),
    ],
)
def test_bad_settings_get_one_line(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = CliRunner().invoke(main, arguments.split())
    assert run.exit_code == 1 and message in run.stderr.splitlines()[-1]
    assert not list(tmp_path.iterdir())
