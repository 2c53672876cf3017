"""Each study from its command, with a few steps of training."""

import csv
import re
from dataclasses import replace

import numpy as np
import pytest
import skimage.data
from click.testing import CliRunner
from PIL import Image

from tfunroll.io.frames import read_frames
from tfunroll.layers.precision import forced_precision
from tfunroll.models.speech_presets import DECODERS
from tfunroll.simulate.phantoms import phantom
from tfunroll.simulate.voice import synthetic_voice
from tfunroll.task import task_named
from tfunroll.training.refitting import Refitter
from tfunroll.training.speech.settings import SpeechSettings
from train.study import symmetric
from train.study.__main__ import main
from train.study.plan import Plan
from train.study.records import Record
from train.study.speech import SpeechStudy


@pytest.fixture(autouse=True)
def small(monkeypatch):
    """Tracing takes most of the time, and grows with the depth."""
    for task in "denoise", "deblur", "mri":
        presets = task_named(task).architectures
        monkeypatch.setitem(presets, "paper", replace(presets["paper"], iterations=2, blocks=1))
    monkeypatch.setattr("tfunroll.training.images.patches.CROP_PIXELS", 1)
    monkeypatch.setattr("tfunroll.training.refitting.VALIDATIONS", 2)
    monkeypatch.setattr("tfunroll.training.images.patches.ROUND_PIXELS", 1 << 14)


@pytest.fixture
def undrawn(monkeypatch):
    """The denoising study has the same figures."""
    monkeypatch.setattr("train.study.report.Report.figure", lambda *_: None)


@pytest.fixture
def pictures(tmp_path):
    (folder := tmp_path / "pictures").mkdir()
    for number in range(10):
        crop = skimage.data.camera()[40 * number :, 200:][:56, :60]
        Image.fromarray(crop).save(folder / f"{number}.png")
    return folder


def study(out, *arguments):
    words = [*arguments, "--out", out, "--seeds", 1, "--rates", 1e-3, "--steps", 4]
    run = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert run.exit_code == 0, run.output
    page, figures = (out / "report.html").read_text("utf-8"), list(out.glob("*.png"))
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * len(figures)
    assert list(out.glob("logs/**/events.*"))
    assert not list(out.glob("unfinished/*"))
    rows = list(csv.DictReader((out / "results.csv").read_text().splitlines()))
    return rows, {figure.stem for figure in figures}


def test_a_run_resumes_exactly_and_owes_nothing_to_the_one_before(tmp_path, monkeypatch):
    monkeypatch.setattr("tfunroll.training.refitting.CHECKPOINT_SECONDS", 0)
    voices = [synthetic_voice(0.5, speaker=speaker) for speaker in range(2)]
    options = {"matrix": np.eye(8, 256), "decoder": "dad", "threshold": 0.01, "start": "random"}
    settings = SpeechSettings(voices, redundancy=2, layers=1, learning_rate=0.1, **options)
    refitter = Refitter(settings.experiment(), steps=4)

    def run(name, scores, watch=lambda point: None):
        curve, best = refitter.fit(
            settings.experiment(), iter(scores).__next__, tmp_path / name, watch
        )
        return (
            [point[:2] for point in curve],
            list(map(np.array, best)),
            refitter.network.get_weights(),
        )

    halfway = []

    def stop(point):
        halfway.extend(refitter.network.get_weights())
        raise KeyboardInterrupt

    curve, best, last = whole = run("whole", [2, 1])
    with pytest.raises(KeyboardInterrupt):
        run("stopped", [2], stop)
    np.testing.assert_equal(run("stopped", [1]), whole)
    np.testing.assert_equal(run("stopped", []), whole)
    np.testing.assert_equal(best, halfway)
    assert curve == [(2, 2), (4, 1)] and not all(map(np.array_equal, best, last))


def test_the_papers_block_in_bfloat16_is_near_float32(small_network, camera):
    def result(precision):
        with forced_precision(precision):
            network = small_network(prox="residual", width=16, iterations=1, colour=False)
        return network.unroll(camera[None, :16, :16, None], np.array([25.0]))[-1].numpy()

    assert 0 < np.abs(result("bfloat16") - result("float32")).max() < 0.2


def test_the_denoising_study(pictures, tmp_path, monkeypatch):
    monkeypatch.setattr("train.study.symmetric.UNITS", {"dense-32": symmetric.UNITS["dense-32"]})
    arguments = "denoise", "--data", pictures, "--sizes", 4, "--sigma", 25, "--alphas", 0.2, 0.6
    rows, figures = study(tmp_path / "out", *arguments, "--width", 12)
    assert figures == {"psnr", "validation", "rss_dof", "sure", "spectra", "surrogate"}
    unit = Record.read(next(tmp_path.glob("out/records/unit=*"))).scores
    assert unit["dof"] == pytest.approx(unit["surrogate"], rel=0.2)
    record = Record.read(next(tmp_path.glob("out/records/sharing=shared*")))
    assert record.trial.peak.score == max(trial.peak.score for trial in record.trials)
    assert record.details["alphas"] == pytest.approx([record.choice["alpha"]] * 2, abs=0.01)
    assert np.shape(record.details["filters"]) == (1, 3, 3, 1, 12)
    assert [(row["sharing"], row["samples"], row["seed"]) for row in rows] == [
        ("shared", "4", "0"),
        ("changing", "4", "0"),
    ]
    for row in rows:
        assert float(row["input_psnr"]) == pytest.approx(20 * np.log10(255 / 25), abs=0.2)
        assert float(row["sure"]) == pytest.approx(float(row["mse"]), abs=0.05 * 25**2)


def test_the_deblurring_study(pictures, tmp_path, undrawn):
    arguments = "deblur", "--data", pictures, "--sizes", 4, 8, "--share", "1/4"
    (row,), _ = study(tmp_path / "out", *arguments)
    assert float(row["sure"]) == pytest.approx(float(row["mse"]), abs=1)


def test_the_mri_study_counts_complex_noise_on_the_sampled_frequencies(tmp_path, rng, undrawn):
    (folder := tmp_path / "slices").mkdir()
    for number in range(10):
        Image.fromarray((255 * phantom(64, rng)).astype(np.uint8)).save(folder / f"{number}.png")
    arguments = "mri", "--data", folder, "--sizes", 2, "--sigma", 20, "--share", "2/2"
    (row,), _ = study(tmp_path / "out", *arguments, "--width", 32)
    assert 0.5 < float(row["dof"]) < 1.2
    assert float(row["sure"]) == pytest.approx(float(row["mse"]), abs=0.1 * 20**2)


def test_held_out_frames_are_of_the_training_speakers_and_are_not_trained_on(monkeypatch):
    monkeypatch.setattr("tfunroll.training.speech.corpus.SYNTHETIC_SPEAKERS", 5)
    speech = SpeechStudy(Plan("speech"))
    whole = read_frames(speech.sets.training, 8000, 256).samples
    parts = speech.settings(speech.cells()[0]).corpus.training, speech.held_out
    trained, held_out = ({frame.tobytes() for frame in part.samples} for part in parts)
    assert trained.isdisjoint(held_out) and len(held_out) > len(trained) / 6
    assert trained | held_out == {
        frame.tobytes() for frame in whole[: -len(speech.corpus.validation)]
    }


def test_the_speech_study_gives_each_redundancy_each_scale(tmp_path, monkeypatch):
    monkeypatch.setattr("train.study.speech.DECODED_FRAMES", 128)
    monkeypatch.setitem(DECODERS, "dad", replace(DECODERS["dad"], layers=2))
    monkeypatch.setitem(DECODERS, "ista", replace(DECODERS["ista"], layers=2))
    monkeypatch.setattr("tfunroll.training.speech.corpus.SYNTHETIC_SPEAKERS", 5)
    rows, figures = study(
        tmp_path, "speech", "--ratios", 0.4, "--redundancies", 1, 2, "--scales", 2
    )
    settings = [(row["decoder"], row["redundancy"], row["scale"]) for row in rows]
    assert settings == [("dad", "1", "2"), ("dad", "2", "4"), ("dad", "2", "2"), ("ista", "", "")]
    assert figures == {"validation", "spectrograms"}
    for row in rows:
        gap = abs(float(row["test_mse"]) - float(row["train_mse"]))
        assert float(row["generalisation_error"]) == pytest.approx(gap, rel=1e-3)
        gap = abs(float(row["held_out_mse"]) - float(row["train_mse"]))
        assert float(row["held_out_error"]) == pytest.approx(gap, rel=1e-3)
    assert "raising N/n from 1 to 2" in (tmp_path / "report.html").read_text("utf-8")
