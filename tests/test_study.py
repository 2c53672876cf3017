"""The studies' logic, without training. test_study_runs.py trains."""

import csv
import re
from dataclasses import replace
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import scipy.signal
import tensorflow as tf
from click.testing import CliRunner
from PIL import Image

from tfunroll import InputError
from tfunroll.io.recordings import speakers_of
from tfunroll.io.sources import list_sources
from tfunroll.operators import CircularBlur, Identity
from tfunroll.training.recipe import Diverged
from tfunroll.training.refitting import Point
from train.study.__main__ import main
from train.study.base import Study
from train.study.cases import Case
from train.study.curves import late_gain
from train.study.findings import comparison, findings
from train.study.images import DenoisingStudy, ImageStudy
from train.study.plan import Plan, Share
from train.study.records import Record, Trial
from train.study.report import Report
from train.study.runner import run_study
from train.study.sets import Sets
from train.study.size_figures import summed_spectrum

EVERYTHING = Share(1, 1)


class Pretend(Study):
    """Validates best at the rate 0.2, diverges at 0.3, and would test best at 0.1.

    Its one weight is the test score: 1 / rate at the end, and 1 more where it validated best.
    """

    rates = (0.1, 0.2, 0.3)

    def __init__(self, out, seeds=2, steps=5):
        self.plan, self.sets = Plan("denoise", out=str(out), seeds=seeds), Sets([], None, [])
        self.options, self.trained = {"steps": steps} if steps else {}, []
        self.weight = keras.Variable(0.0)

    def cells(self):
        return [{"samples": size} for size in (1, 2, 3)]

    settings = validate = None

    def _trained(self, cell, seed, choice):
        self.trained.append((cell["samples"], seed, rate := choice["learning_rate"]))
        if rate == 0.3:
            raise Diverged(1)
        self.weight.assign(1 / rate)
        experiment = SimpleNamespace(network=SimpleNamespace(weights=[self.weight]), precision="")
        curve = [Point(1, 10 * rate, 0, 0), Point(2, -rate, 0, 0)]
        return experiment, Trial(choice, curve), [1 / rate + 1]

    def examine(self, experiment, seed):
        return {"psnr": float(self.weight)}, {}

    def present(self, records):
        return Report("<script>", [record.row for record in records])


def rows_of(folder):
    return list(csv.DictReader((folder / "results.csv").read_text().splitlines()))


def test_the_first_seed_chooses_the_rate_on_validation_data(tmp_path):
    run_study(study := Pretend(tmp_path), EVERYTHING)
    assert [run[1:] for run in study.trained if run[0] == 1] == [
        *((0, rate) for rate in study.rates),
        (1, 0.2),
    ]
    rows = [(row["learning_rate"], row["psnr"], row["best_psnr"]) for row in rows_of(tmp_path)]
    assert rows == [("0.2", "5.0", "6.0")] * 6
    assert "<script>" not in (tmp_path / "report.html").read_text()


def test_a_study_stops_if_every_rate_diverges(tmp_path):
    study = Pretend(tmp_path)
    study.rates = (0.3,)
    with pytest.raises(InputError, match="lower --rates"):
        run_study(study, EVERYTHING)


def test_shares_do_each_run_once_and_add_up_to_the_whole(tmp_path):
    whole, first, second, merger = (Pretend(tmp_path / x) for x in ("whole", "a", "b", "a"))
    run_study(whole, EVERYTHING)
    assert "4 of 6" in run_study(first, Share(1, 2)).findings[0]
    run_study(second, Share(2, 2))
    for path in (tmp_path / "b/records").iterdir():
        path.rename(tmp_path / "a/records" / path.name)
    run_study(merger, EVERYTHING)
    assert sorted(first.trained + second.trained) == sorted(whole.trained)
    assert merger.trained == []
    assert rows_of(tmp_path / "a") == rows_of(tmp_path / "whole")


def test_more_seeds_add_to_a_finished_study(tmp_path):
    run_study(Pretend(tmp_path, seeds=1), EVERYTHING)
    run_study(more := Pretend(tmp_path, seeds=2), EVERYTHING)
    assert more.trained == [(size, 1, 0.2) for size in (1, 2, 3)]


@pytest.mark.parametrize("before", [5, None])
def test_records_of_another_protocol_are_not_mixed_in(tmp_path, before):
    run_study(Pretend(tmp_path, steps=before), EVERYTHING)
    with pytest.raises(InputError, match=f"steps was {before} and is now 6"):
        run_study(Pretend(tmp_path, steps=6), EVERYTHING)


@pytest.mark.parametrize("blurred", [False, True])
def test_a_case_has_the_risk_of_a_linear_shrinkage(rng, blurred):
    kernel = np.array([[0, 0.1, 0], [0.1, 0.6, 0.1], [0, 0.1, 0]], np.float32)
    operator = CircularBlur(kernel) if blurred else Identity()

    def phi(image):
        return scipy.signal.convolve2d(image, kernel, "same", "wrap") if blurred else image

    clean = rng.uniform(50, 200, (200, 200)).astype(np.float32)
    noisy = rng.normal(phi(clean), 10).astype(np.float32)
    batches = (tf.constant(image[None, ..., None]) for image in (clean, noisy))
    probe = tf.constant(rng.choice([-1.0, 1.0], (1, *clean.shape, 1)), tf.float32)
    case = Case(*batches, operator, lambda y: 0.9 * y, 100, clean.size)
    scores = {name: float(value[0]) for name, value in case.scores(probe).items()}
    assert scores["dof"] == pytest.approx(0.9 * (0.6 if blurred else 1), rel=0.01)
    assert scores["rss"] == pytest.approx(np.mean((phi(0.9 * noisy) - noisy) ** 2), rel=1e-4)
    assert scores["mse"] == pytest.approx(np.mean(phi(0.9 * noisy - clean) ** 2), rel=1e-4)
    assert scores["sure"] == pytest.approx(scores["mse"], rel=0.03)


def runs(psnrs):
    """From {(size, sharing): the PSNR of each seed}."""
    return [
        Record(
            {"sharing": way, "samples": size, "sigma": 25.0},
            seed,
            {"learning_rate": 1e-3},
            {"best_psnr": psnr, "input_psnr": 20.0},
        )
        for (size, way), seeds in psnrs.items()
        for seed, psnr in enumerate(seeds)
    ]


def test_findings_say_how_many_samples_are_enough_and_who_leads():
    records = runs(
        {
            (10, "shared"): [26.0, 26.5],
            (10, "changing"): [25.1, 25.4],
            (100, "shared"): [27.9, 28.0],
            (100, "changing"): [28.0, 27.9],
            (1000, "shared"): [27.5, 27.5],
            (1000, "changing"): [28.0, 28.1],
        }
    )
    assert findings(records, "patches") == [
        "At σ = 25: 100 patches come within 0.2 dB of the best, 28.05 dB. Shared weights lead at "
        "10 patches. The two are within the seeds' spread at 100 patches. Changing weights lead "
        "at 1000 patches."
    ]
    assert comparison(records, "patches")[0]["lead of shared"] == "+1.00 ± 0.14"


@pytest.mark.parametrize(
    ("psnrs", "words"),
    [
        ({(10, "shared"): [25], (100, "shared"): [27]}, "more may help. It takes two seeds"),
        ({(10, "shared"): [19], (10, "changing"): [18]}, "no run improves on its input"),
    ],
)
def test_findings_claim_no_more_than_the_runs_show(psnrs, words):
    assert words in findings(runs(psnrs), "patches")[0]


def test_the_late_gain_leaves_out_what_the_falling_rate_gives():
    scores = [0, 0, 1, 1, 2, 3, 3, 3, 9, 9]
    curve = [Point(10 * step, score, 0, 0) for step, score in enumerate(scores, 1)]
    assert late_gain(Trial({}, curve)) == 0.5


def test_the_summed_spectrum_is_that_of_the_dft_with_zero_in_the_middle(rng):
    filters = rng.normal(size=(3, 3, 2, 5))
    waves = np.exp(-2j * np.pi * np.outer(np.arange(-3, 4) / 7, np.arange(3)))
    expected = np.abs(np.einsum("ui,vj,ijcf->uvcf", waves, waves, filters)).sum(axis=(2, 3))
    np.testing.assert_allclose(summed_spectrum(filters, side=7), expected)


def touched(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return Plan("denoise", str(folder))


def test_a_speaker_is_tested_or_trained_on_and_never_both(tmp_path):
    plan = touched(tmp_path, [f"{speaker}-{take}.png" for speaker in range(10) for take in "ab"])
    sets = Sets.of(plan, list_sources, list, speakers_of)
    assert (len(sets.training), len(sets.test)) == (16, 4)
    assert not set(speakers_of(sets.training)) & set(speakers_of(sets.test))


def test_train_and_test_subfolders_are_the_sets(tmp_path):
    sets = Sets.of(touched(tmp_path, ["train/a.png", "test/b.png"]), list_sources, list)
    assert (sets.training, sets.test) == ([tmp_path / "train/a.png"], [tmp_path / "test/b.png"])


def test_a_test_set_inside_the_data_is_refused(tmp_path):
    plan = replace(touched(tmp_path, ["a.png", "held/b.png"]), test=str(tmp_path / "held"))
    with pytest.raises(InputError, match=r"b\.png is in the test set"):
        Sets.of(plan, list_sources, list)


def test_the_paper_preset_is_the_published_protocol():
    study = DenoisingStudy(Plan("denoise", preset="paper"))
    assert {10, 686, 5691, 135_793, 230_400} <= set(study.sizes)
    assert (study.sigmas, len(study.rates)) == ([15, 25, 50, 100], 10)
    settings = study.settings(study.cells()[0])
    design, recipe = settings.architecture(colour=True), settings.recipe()
    assert (design.width, design.iterations, recipe.batch_size, recipe.samples) == (128, 4, 256, 10)
    assert settings.budget().steps == 50 * 230_400 // 256


def test_a_study_can_be_of_the_fast_network():
    study = ImageStudy(Plan("deblur", network="fast"))
    settings = study.settings(study.cells()[1])
    design = settings.architecture(colour=True)
    assert (design.prox, design.width, design.sharing) == ("shrinkage", 32, "changing")
    assert settings.recipe().kernel == "gaussian:1.6"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("denoise --sizes 10 0", "sizes must be positive, not 0"),
        ("denoise --sigma 25 -1", "sigma must be a positive number"),
        ("denoise --alphas 0.5 1", "between 0 and 1"),
        ("speech --width 128", "does not apply to the speech study"),
        ("speech --frame-length 100", "from 256"),
        ("denoise --share 3/2", "not of the form 2/4"),
        ("denoise --data nowhere", "no such file or folder"),
        ("denoise --data one.png", "nothing to test on"),
        ("speech --sizes 10 20", "takes one size"),
        ("speech --network fast", "image tasks"),
        ("mri --sizes 100000", r"\d+ slices are left"),
    ],
)
def test_bad_options_are_refused_before_any_run(arguments, message, tmp_path, monkeypatch):
    monkeypatch.setattr("train.study.mri.phantoms", lambda: list(np.ones((5, 16, 16))))
    monkeypatch.chdir(tmp_path)
    Image.new("L", (64, 64)).save("one.png")
    run = CliRunner().invoke(main, arguments.split())
    assert run.exit_code in (1, 2)
    assert re.search(f"Error: .*{message}", run.output)
    assert not (tmp_path / "runs").exists()
