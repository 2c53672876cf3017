"""Each study from its command, with a few steps of training."""

import csv
import re

import numpy as np
import pytest
import skimage.data
from click.testing import CliRunner
from PIL import Image

from tfunroll.simulate.phantoms import phantom
from tfunroll.training.loop import Loop
from train.study.__main__ import main


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    monkeypatch.setattr("tfunroll.training.images.patches.ROUND_PIXELS", 1 << 14)


@pytest.fixture
def pictures(tmp_path):
    (folder := tmp_path / "pictures").mkdir()
    for number in range(10):
        crop = skimage.data.camera()[40 * number :, 200:][:56, :60]
        Image.fromarray(crop).save(folder / f"{number}.png")
    return folder


def study(out, *arguments):
    words = [*arguments, "--out", out, "--seeds", 1, "--rates", 1e-3, "--steps", 3]
    run = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert run.exit_code == 0, run.output
    page, figures = (out / "report.html").read_text("utf-8"), list(out.glob("*.png"))
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * len(figures)
    assert list(out.glob("logs/**/events.*"))
    assert not list(out.glob("unfinished/*"))
    rows = list(csv.DictReader((out / "results.csv").read_text().splitlines()))
    return rows, {figure.stem for figure in figures}


def test_the_denoising_study_resumes_inside_a_run(pictures, tmp_path, monkeypatch):
    arguments = tmp_path / "out", "denoise", "--data", pictures, "--sizes", 4, "--sigma", 25
    starts, run = [], Loop.run

    def stopping_once(loop, budget, verbose):
        starts.append(loop.step)
        run(loop, budget, verbose)
        if len(starts) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Loop, "run", stopping_once)
    with pytest.raises(AssertionError, match="Aborted"):
        study(*arguments)
    rows, figures = study(*arguments)
    assert starts == [0, 3, 0]
    assert figures == {"psnr", "rss_dof", "sure", "spectra", "surrogate"}
    assert [(row["sharing"], row["samples"], row["seed"]) for row in rows] == [
        ("shared", "4", "0"),
        ("changing", "4", "0"),
    ]
    for row in rows:
        assert float(row["input_psnr"]) == pytest.approx(20 * np.log10(255 / 25), abs=0.2)
        assert float(row["sure"]) == pytest.approx(float(row["mse"]), abs=0.05 * 25**2)


def test_the_deblurring_study(pictures, tmp_path):
    arguments = "deblur", "--data", pictures, "--sizes", 4, 8, "--share", "1/4"
    (row,), _ = study(tmp_path / "out", *arguments)
    assert float(row["sure"]) == pytest.approx(float(row["mse"]), abs=1)


def test_the_mri_study_counts_complex_noise_on_the_sampled_frequencies(tmp_path, rng):
    (folder := tmp_path / "slices").mkdir()
    for number in range(10):
        Image.fromarray((255 * phantom(64, rng)).astype(np.uint8)).save(folder / f"{number}.png")
    arguments = "mri", "--data", folder, "--sizes", 2, "--sigma", 20, "--share", "2/2"
    (row,), _ = study(tmp_path / "out", *arguments)
    assert 0.5 < float(row["dof"]) < 1.2
    assert float(row["sure"]) == pytest.approx(float(row["mse"]), abs=0.1 * 20**2)


def test_the_speech_study_gives_each_redundancy_each_scale(tmp_path, monkeypatch):
    monkeypatch.setattr("train.study.speech.RATIOS", (0.4,))
    monkeypatch.setattr("train.study.speech.REDUNDANCIES", (1, 2))
    monkeypatch.setattr("train.study.speech.SCALES", (2, 4))
    monkeypatch.setattr("tfunroll.training.speech.corpus.SYNTHETIC_SPEAKERS", 5)
    rows, figures = study(tmp_path, "speech", "--share", "1/2")
    settings = [(row["decoder"], row["redundancy"], row["scale"]) for row in rows]
    assert settings == [("dad", "1", "2"), ("dad", "2", "2"), ("ista", "", "")]
    assert figures == {"spectrograms"}
    for row in rows:
        gap = abs(float(row["test_mse"]) - float(row["train_mse"]))
        assert float(row["generalisation_error"]) == pytest.approx(gap, rel=1e-3)
    assert "raising N/n from 1 to 2" in (tmp_path / "report.html").read_text("utf-8")
