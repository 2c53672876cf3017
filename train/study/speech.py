"""Kouni's experiment: does a more redundant analysis operator generalise better?"""

import itertools
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tfunroll.errors import InputError
from tfunroll.evaluation.spectrograms import spectrogram_figure, with_snr
from tfunroll.evaluation.speech import noisy_measurements, score
from tfunroll.evaluation.speech_baselines import Lmmse
from tfunroll.io.frames import read_frames
from tfunroll.io.recordings import list_recordings, speakers_of
from tfunroll.models.speech_presets import SpeechArchitecture
from tfunroll.simulate.matrices import gaussian_matrix
from tfunroll.training.speech.clips import TITLES
from tfunroll.training.speech.corpus import synthetic_speakers
from tfunroll.training.speech.experiment import SpeechExperiment
from tfunroll.training.speech.settings import PAPER, SpeechSettings
from train.study.base import Study
from train.study.plan import Plan
from train.study.records import Cell, Record, grouped, scores_of
from train.study.report import Report, Rows, with_spread
from train.study.sets import Sets

RATIOS = (0.4, 0.6)
REDUNDANCIES = (10, 60)
SCALES = tuple(2 * redundancy for redundancy in REDUNDANCIES)
"""Of ΦᵀΦ at the start. The paper's grows with the redundancy, so each is tried with both."""
FRAME_LENGTH = {"fast": 256, "paper": 800}
NARROW = {"batch_size": 32, "steps": 300}
NARROW_FRAMES = 8192
RATES = {"fast": (3e-4, 1e-3, 3e-3), "paper": (PAPER.learning_rate,)}
RATE = SpeechArchitecture.rate
CLIP_SECONDS = 3
SETTING = ("ratio", "decoder", "redundancy", "scale")


class SpeechStudy(Study[SpeechExperiment]):
    def __init__(self, plan: Plan) -> None:
        if len(plan.sizes) > 1 or len(plan.sigmas) > 1:
            raise InputError("the speech study takes one size, in frames, and one sigma")
        self.plan, self.rates = plan, sorted(set(plan.rates or RATES[plan.preset]))
        self.sets = Sets.of(plan, list_recordings, synthetic_speakers, speakers_of)
        self.length = FRAME_LENGTH[plan.preset]
        self.options = {"preset": "paper"}
        if plan.preset == "fast":
            frames = len(self.settings({"ratio": RATIOS[0]}).corpus.training)
            self.options |= NARROW | {"samples": min(frames, NARROW_FRAMES)}
        given = {"samples": plan.sizes, "sigma": plan.sigmas, "steps": plan.steps and [plan.steps]}
        self.options |= {name: values[0] for name, values in given.items() if values}
        clip = read_frames(self.sets.test, RATE, self.length, CLIP_SECONDS * RATE)
        self.clip = np.array(clip.samples[: CLIP_SECONDS * RATE // self.length])

    def cells(self) -> list[Cell]:
        decoders = [("dad", *pair) for pair in itertools.product(REDUNDANCIES, SCALES)]
        grid = itertools.product(RATIOS, [*decoders, ("ista", None, None)])
        return [dict(zip(SETTING, (ratio, *decoder), strict=True)) for ratio, decoder in grid]

    def settings(self, cell: Cell, **run: Any) -> SpeechSettings:
        matrix = gaussian_matrix(round(cell["ratio"] * self.length), self.length)
        sets = {"val": self.sets.validation, "test": self.sets.test}
        options: Cell = self.options | cell | run | sets | {"ratio": None, "matrix": matrix}
        return SpeechSettings(self.sets.training, **options)

    def examine(
        self, experiment: SpeechExperiment, seed: int
    ) -> tuple[dict[str, float], dict[str, Any]]:
        assert experiment.corpus.test
        sensing = experiment.matrix, experiment.sigma
        lmmse = Lmmse(experiment.matrix, experiment.corpus.autocovariance, experiment.sigma)
        linear = score(lmmse, experiment.corpus.test.samples, *sensing)
        test = experiment.scores(experiment.corpus.test, seed=1)
        scores = experiment.generalisation(test) | {"lmmse_snr": linear["snr"]}
        measurements = noisy_measurements(self.clip, np.arange(len(self.clip)), *sensing)
        clip = experiment.network.recover(measurements).ravel()
        return scores, {} if seed else {"clip": clip.tolist()}

    def present(self, records: list[Record]) -> Report:
        title = "speech: redundancy and generalisation"
        report = Report(title, [record.row for record in records], _findings(records))
        caption = (
            f"Frames have {self.length} samples. Errors are per sample, in units of 10⁻⁵, with "
            "their standard deviation over the seeds. The scale is that of ΦᵀΦ at the start."
        )
        report.table("Test MSE and generalisation error", _table(records), caption)
        if records:
            heading = f"A test utterance from {records[0].cell['ratio']:.0%} of its samples"
            caption = "Each decoder starts as in the paper."
            report.figure("spectrograms", heading, caption, self._spectrograms(records))
        return report

    def _spectrograms(self, records: list[Record]) -> Figure:
        clips = {
            _title(record.cell): np.array(record.details["clip"])
            for record in grouped(records, "ratio", "seed")[records[0].cell["ratio"], 0]
            if not record.cell["scale"] or record.cell["scale"] == 2 * record.cell["redundancy"]
        }
        return spectrogram_figure(with_snr(self.clip.ravel(), clips), RATE)


def _title(cell: Cell) -> str:
    return TITLES[cell["decoder"]] + (f", N/n = {cell['redundancy']}" if cell["redundancy"] else "")


def _table(records: list[Record]) -> Rows:
    def errors(runs: list[Record], name: str) -> str:
        return with_spread([1e5 * error for error in scores_of(runs, name)])

    return [
        {
            "m/n": f"{ratio:.0%}",
            "decoder": _title(runs[0].cell),
            "scale": scale or "",
            "test MSE": errors(runs, "test_mse"),
            "generalisation error": errors(runs, "generalisation_error"),
            "train SNR, dB": with_spread(scores_of(runs, "train_snr")),
            "test SNR, dB": with_spread(scores_of(runs, "test_snr")),
            "LMMSE, dB": f"{runs[0].scores['lmmse_snr']:.2f}",
        }
        for (ratio, _, _, scale), runs in grouped(records, *SETTING).items()
    ]


def _findings(records: list[Record]) -> list[str]:
    groups, (low, high) = grouped(records, "ratio", "scale", "redundancy"), REDUNDANCIES
    lines = []
    for ratio, scale in itertools.product(RATIOS, SCALES):
        if (before := groups.get((ratio, scale, low))) and (
            after := groups.get((ratio, scale, high))
        ):
            test, gap = (
                fmean(scores_of(after, name)) / fmean(scores_of(before, name)) - 1
                for name in ("test_mse", "generalisation_error")
            )
            lines.append(
                f"At {ratio:.0%} and a starting scale of {scale}, raising N/n from {low} to {high} "
                f"changes the test MSE by {test:+.1%} and the generalisation error by {gap:+.1%}."
            )
    return lines
