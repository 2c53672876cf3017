"""Kouni's experiment: does a more redundant analysis operator generalise better?"""

import itertools
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tfunroll.errors import InputError
from tfunroll.evaluation.spectrograms import spectrogram_figure, with_snr
from tfunroll.evaluation.speech import Decode, noisy_measurements
from tfunroll.evaluation.speech_baselines import Lmmse
from tfunroll.io.frames import read_frames
from tfunroll.io.recordings import list_recordings, speakers_of
from tfunroll.models.speech_presets import SpeechArchitecture
from tfunroll.simulate.matrices import gaussian_matrix
from tfunroll.training.speech.clips import TITLES
from tfunroll.training.speech.corpus import SpeechCorpus, synthetic_speakers
from tfunroll.training.speech.experiment import SpeechExperiment
from tfunroll.training.speech.settings import PAPER, PAPER_UTTERANCE, SpeechSettings
from tfunroll.types import Array
from train.study import curves
from train.study.base import Study
from train.study.plan import Plan
from train.study.records import Cell, Choice, Record, grouped, scores_of
from train.study.report import Report, Rows, with_spread
from train.study.sets import Sets

RATIOS = (0.4, 0.6)
REDUNDANCIES = (10, 60)
FRAME_LENGTH = {"fast": 256, "paper": 800}
NARROW = {"batch_size": 32, "steps": 300}
NARROW_FRAMES = 8192
RATES = {"fast": (3e-4, 1e-3, 3e-3), "paper": (PAPER.learning_rate,)}
RATE = SpeechArchitecture.rate
CLIP_SECONDS = 3
HELD_OUT = 5
"""One second in this many of the training speakers is never trained on."""
DECODED_FRAMES = 2048
"""Frames are decoded in batches of one size, so that one program serves every set."""
SETTING = ("ratio", "decoder", "redundancy", "scale")


class SpeechStudy(Study[SpeechExperiment]):
    def __init__(self, plan: Plan) -> None:
        if len(plan.sizes) > 1 or len(plan.sigmas) > 1:
            raise InputError("the speech study takes one size, in frames, and one sigma")
        self.plan, self.rates = plan, sorted(set(plan.rates or RATES[plan.preset]))
        self.sets = Sets.of(plan, list_recordings, synthetic_speakers, speakers_of)
        self.length = plan.frame_length or FRAME_LENGTH[plan.preset]
        self.ratios = sorted(set(plan.ratios or RATIOS))
        self.redundancies = sorted(set(plan.redundancies or REDUNDANCIES))
        self.options = {"preset": "paper"} | (NARROW if plan.preset == "fast" else {})
        self.options |= plan.given("steps", "batch_size")
        self.options |= {"sigma": plan.sigmas[0]} if plan.sigmas else {}
        for cell in self.cells():
            self._options(cell).architecture()  # Refuses a wrong one before any time is spent.

        cut = PAPER_UTTERANCE if plan.preset == "paper" else None
        sets = self.sets.training, self.sets.validation, self.sets.test
        corpus = SpeechCorpus.read(*sets, RATE, self.length, cut)
        seconds = np.arange(len(corpus.training)) * self.length // RATE
        held = seconds % HELD_OUT == min(HELD_OUT - 1, seconds[-1] or 1)
        if not held.any():
            raise InputError("the speech study needs at least two seconds of sound to train on")
        self.corpus = replace(corpus, training=corpus.training[~held])
        self.held_out = corpus.training[held]
        frames = len(self.corpus.training)
        usual = min(frames, NARROW_FRAMES) if plan.preset == "fast" else frames
        self.options["samples"] = plan.sizes[0] if plan.sizes else usual
        clip = read_frames(self.sets.test, RATE, self.length, CLIP_SECONDS * RATE)
        self.clip = np.array(clip.samples[: CLIP_SECONDS * RATE // self.length])

    @property
    def protocol(self) -> dict[str, Any]:
        return super().protocol | {"frame_length": self.length}

    def cells(self) -> list[Cell]:
        """The paper's first ΦᵀΦ grows with the redundancy, so each is tried at the others' too."""
        papers = [(redundancy, 2 * redundancy) for redundancy in self.redundancies]
        scales = sorted(self.plan.scales) or [scale for _, scale in papers]
        starts = dict.fromkeys([*papers, *itertools.product(self.redundancies, scales)])
        decoders = [*(("dad", *start) for start in starts), ("ista", None, None)]
        return [
            dict(zip(SETTING, (ratio, *decoder), strict=True))
            for ratio, decoder in itertools.product(self.ratios, decoders)
            if self.plan.decoder in (None, decoder[0])
        ]

    def settings(self, cell: Cell, **run: Any) -> SpeechSettings:
        return self._options(cell | run).on(self.corpus)

    def experiment(self, cell: Cell, seed: int, choice: Choice) -> Any:
        experiment = super().experiment(cell, seed, choice)
        if self.plan.preset == "fast":
            # A rate that is high enough for a short run must come down for it to settle.
            experiment.recipe = replace(experiment.recipe, schedule="linear")
        return experiment

    def validate(self, experiment: SpeechExperiment) -> float:
        frames = self.corpus.validation
        return experiment.scores(
            frames, frames.spread(DECODED_FRAMES), 1, self._decoder(experiment)
        )["snr"]

    def examine(
        self, experiment: SpeechExperiment, seed: int
    ) -> tuple[dict[str, float], dict[str, Any]]:
        assert self.corpus.test
        decode = self._decoder(experiment)
        lmmse = Lmmse(experiment.matrix, self.corpus.autocovariance, experiment.sigma)
        sets = {
            "train": (self.corpus.training, experiment.batches.fixed, 0),
            "held_out": (self.held_out, None, 1),
            "test": (self.corpus.test, None, 1),
        }
        scores: dict[str, float] = {}
        for name, frames in sets.items():
            own = experiment.scores(*frames, decode)
            scores |= {f"{name}_mse": own["mse"], f"{name}_snr": own["snr"]}
            scores[f"{name}_lmmse_snr"] = experiment.scores(*frames, lmmse)["snr"]
        scores["generalisation_error"] = abs(scores["test_mse"] - scores["train_mse"])
        scores["held_out_error"] = abs(scores["held_out_mse"] - scores["train_mse"])
        sensing = experiment.matrix, experiment.sigma
        clip = decode(noisy_measurements(self.clip, np.arange(len(self.clip)), *sensing))
        return scores, {} if seed else {"clip": clip.ravel().astype(float).round(5).tolist()}

    def _options(self, cell: Cell) -> SpeechSettings:
        matrix = gaussian_matrix(round(cell["ratio"] * self.length), self.length)
        options: Cell = self.options | cell | {"ratio": None, "matrix": matrix}
        return SpeechSettings(**options)

    def _decoder(self, experiment: SpeechExperiment) -> Decode:
        program = self.compiled(SpeechExperiment.decode, experiment)

        def decode(measurements: Array) -> Array:
            count = -(-len(measurements) // DECODED_FRAMES)
            batches = np.resize(measurements, (count, DECODED_FRAMES, measurements.shape[1]))
            return np.concatenate([program(batch) for batch in batches])[: len(measurements)]

        return decode

    def present(self, records: list[Record]) -> Report:
        title = "speech: redundancy and generalisation"
        report = Report(title, [record.row for record in records], _findings(records))
        caption = (
            f"Frames have {self.length} samples. Errors are per sample, in units of 10⁻⁵, with "
            "their standard deviation over the seeds. The scale is that of ΦᵀΦ at the start. "
            "Held-out frames are of the training speakers, and test frames of others."
        )
        report.table("Test MSE and generalisation error", _table(records), caption)
        if records:
            curves.present(records, report, ("ratio",), "SNR")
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
            "on held-out frames": errors(runs, "held_out_error"),
            "train SNR, dB": with_spread(scores_of(runs, "train_snr")),
            "held-out SNR, dB": with_spread(scores_of(runs, "held_out_snr")),
            "test SNR, dB": with_spread(scores_of(runs, "test_snr")),
            "with the best weights": with_spread(scores_of(runs, "best_test_snr")),
            "LMMSE, dB": f"{runs[0].scores['test_lmmse_snr']:.2f}",
        }
        for (ratio, _, _, scale), runs in grouped(records, *SETTING).items()
    ]


def _findings(records: list[Record]) -> list[str]:
    lines = []
    for (ratio, scale), runs in grouped(records, "ratio", "scale").items():
        if len(groups := grouped(runs, "redundancy")) > 1:
            low, high = min(groups), max(groups)
            before, after = groups[low], groups[high]
            test, gap = (
                fmean(scores_of(after, name)) / fmean(scores_of(before, name)) - 1
                for name in ("test_mse", "held_out_error")
            )
            lines.append(
                f"At {ratio:.0%} and a starting scale of {scale}, raising N/n from {low} to {high} "
                f"changes the test MSE by {test:+.1%} and the generalisation error on "
                f"held-out frames by {gap:+.1%}."
            )
    return lines
