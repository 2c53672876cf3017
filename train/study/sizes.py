"""Shared against changing weights, over the size of the training set (Mardani et al.)."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, ClassVar

import numpy as np
import scipy.special
from keras import ops

from tfunroll.layers import ResidualProx
from tfunroll.training.experiment import Experiment
from tfunroll.training.unrolled_settings import UnrolledSettings
from tfunroll.types import Array, Example, Tensor
from train.study import curves, size_figures
from train.study.base import Study, TaskExperiment
from train.study.cases import Case
from train.study.findings import SHARINGS, comparison, findings, risk_table
from train.study.plan import Plan
from train.study.records import Cell, Choice, Record
from train.study.report import Report
from train.study.sets import Sets
from train.study.size_figures import Filters

TEST_IMAGES = 1000
TEST_BATCH = 4
WEIGHTS = {"best": "best_", "last": ""}
FAST_NETWORK = {"preset": "fast", "width": None}


@dataclass(frozen=True)
class Scale:
    """A study's defaults under one preset."""

    sigmas: Sequence[float]
    rates: Sequence[float]
    options: dict[str, Any] = field(default_factory=dict)
    """Where its runs depart from the paper's recipe."""


class SizeStudy(Study[TaskExperiment]):
    SETTINGS: ClassVar[type[UnrolledSettings]]
    SAMPLES: ClassVar[str]
    """What a size counts."""
    MEASUREMENT: ClassVar[str]
    """Its name in an example."""

    def __init__(self, plan: Plan, sets: Sets, scale: Scale, sizes: Sequence[int]) -> None:
        self.plan, self.sets = plan, sets
        self.sizes = sorted(set(plan.sizes or sizes))
        self.sigmas = sorted(set(map(float, plan.sigmas or scale.sigmas)))
        self.rates = sorted(set(plan.rates or scale.rates))
        self.alphas = sorted(set(plan.alphas))
        options = {"preset": "paper"} | scale.options
        options |= FAST_NETWORK if plan.network == "fast" else {}
        options |= plan.given("steps", "batch_size", "width", "patch_size")
        self.options = {name: value for name, value in options.items() if value is not None}
        for sigma in self.sigmas:
            self.settings({"sigma": sigma})  # Refuses a wrong one before any time is spent.

    @abstractmethod
    def case(self, experiment: TaskExperiment, example: Example) -> Case: ...

    @abstractmethod
    def validation_example(self, experiment: TaskExperiment) -> Example: ...

    @abstractmethod
    def test_examples(self, experiment: TaskExperiment, seed: int) -> Iterator[Example]:
        """One image each. The noise depends on the seed alone, so that runs compare in pairs."""

    def cells(self) -> list[Cell]:
        grid = itertools.product(self.sigmas, self.sizes, SHARINGS)
        return [{"sharing": way, "samples": size, "sigma": sigma} for sigma, size, way in grid]

    def settings(self, cell: Cell, **run: Any) -> UnrolledSettings:
        options = self.options | cell | run
        return self.SETTINGS(self.sets.training, self.plan.task, self.sets.validation, **options)

    def experiment(self, cell: Cell, seed: int, choice: Choice) -> Any:
        experiment = super().experiment(cell, seed, choice)
        for step in experiment.network.steps if "alpha" in choice else ():
            step.logit.assign(np.float32(scipy.special.logit(choice["alpha"])))
        self._first_filters = _first_filters(experiment)
        return experiment

    def validate(self, experiment: TaskExperiment) -> float:
        example = self.validation_example(experiment)
        return float(np.mean(self.compiled(self._psnr, experiment)(example)))

    def examine(
        self, experiment: TaskExperiment, seed: int
    ) -> tuple[dict[str, float], dict[str, Any]]:
        rng, each = np.random.default_rng([seed, 5]), []
        examples = itertools.islice(self.test_examples(experiment, seed), TEST_IMAGES)
        for _, alike in itertools.groupby(examples, lambda example: example["clean"].shape):
            while members := list(itertools.islice(alike, TEST_BATCH)):
                batch = joined(members)
                signs = 2 * rng.integers(2, size=batch[self.MEASUREMENT].shape, dtype=np.int8) - 1
                batch["probe"] = signs.astype(np.float32)
                each.append(self.compiled(self._scores, experiment)(batch))
        images = {name: _listed(values) for name, values in joined(each).items()}
        details = {
            "images": images,
            "alphas": [float(step.alpha) for step in experiment.network.steps],
            "filters": _first_filters(experiment),
            "first_filters": self._first_filters,
        }
        return {name: fmean(values) for name, values in images.items()}, details

    def _psnr(self, experiment: TaskExperiment, example: Example) -> Tensor:
        case = self.case(experiment, example)
        return case.psnr(case.restore(case.measurement))

    def _scores(self, experiment: TaskExperiment, example: Example) -> dict[str, Tensor]:
        case = self.case(experiment, example)
        return case.scores(ops.reshape(example["probe"], ops.shape(case.measurement)))

    def present(self, records: list[Record]) -> Report:
        title = f"{self.plan.task}: shared against changing weights"
        report = Report(title, [each.row for each in records], findings(records, self.SAMPLES))
        if not records:
            return report
        report.figure(
            "psnr",
            "PSNR against the size of the training set",
            "Lines are means over the seeds, and dots are single runs. The best weights are those "
            "that validated best.",
            size_figures.psnr_by_size(records, self.SAMPLES),
        )
        spread = "Means and standard deviations over the seeds."
        for weights, prefix in WEIGHTS.items():
            rows = comparison(records, self.SAMPLES, f"{prefix}psnr")
            report.table(f"Test PSNR of the {weights} weights, in dB", rows, spread)
        curves.present(records, report, ("sigma", "samples"), "PSNR")
        report.figure(
            "rss_dof",
            "Residual and degrees of freedom",
            "Of the m measured samples, for each test image and seed, with the last weights. "
            "Whiskers span 5 to 95%.",
            size_figures.risk_boxes(records, self.SAMPLES),
        )
        for weights, prefix in WEIGHTS.items():
            rows = risk_table(records, self.SAMPLES, prefix)
            report.table(f"Risk of the {weights} weights, per measured sample", rows, spread)
        report.figure(
            "sure",
            "SURE against the true error",
            "Of the measurement, for each test image and run. Without noise, the two are the same.",
            size_figures.sure_against_error(records),
        )
        if records[0].details["filters"]:
            report.figure(
                "spectra",
                "Spectra of the first layer",
                "The filters' summed DFT magnitudes, for the first seed at the highest σ. Zero "
                "frequency is in the middle, and the number is the sum there over the largest.",
                size_figures.spectra(records, self.SAMPLES),
            )
        return report


def joined(examples: list[Example]) -> Example:
    return {name: np.concatenate([each[name] for each in examples]) for name in examples[0]}


def _first_filters(experiment: Experiment) -> list[Filters]:
    blocks = [prox for prox in experiment.network.proxes if isinstance(prox, ResidualProx)]
    return [_listed(block.lift.kernel.numpy()) for block in blocks]


def _listed(values: Array) -> list[Any]:
    """With few digits, so that records stay small."""
    return values.astype(float).round(5).tolist()
