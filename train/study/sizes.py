"""Shared against changing weights, over the size of the training set (Mardani et al.)."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, ClassVar

from tfunroll.layers import ResidualProx
from tfunroll.training.experiment import Experiment
from tfunroll.training.unrolled_settings import UnrolledSettings
from train.study import size_figures
from train.study.base import Study, TaskExperiment
from train.study.cases import Case
from train.study.findings import SHARINGS, comparison, findings, risk_table
from train.study.plan import Plan
from train.study.records import Cell, Record
from train.study.report import Report
from train.study.sets import Sets
from train.study.size_figures import Filters

TEST_IMAGES = 1000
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

    def __init__(self, plan: Plan, sets: Sets, scale: Scale, sizes: Sequence[int]) -> None:
        self.plan, self.sets = plan, sets
        self.sizes = sorted(set(plan.sizes or sizes))
        self.sigmas = sorted(set(map(float, plan.sigmas or scale.sigmas)))
        self.rates = sorted(set(plan.rates or scale.rates))
        options = (
            {"preset": "paper"} | scale.options | ({"steps": plan.steps} if plan.steps else {})
        )
        options |= FAST_NETWORK if plan.network == "fast" else {}
        self.options = {name: value for name, value in options.items() if value is not None}
        for sigma in self.sigmas:
            self.settings({"sigma": sigma})  # Refuses a wrong one before any time is spent.

    @abstractmethod
    def cases(self, experiment: TaskExperiment, seed: int) -> Iterator[Case]:
        """The test set. Its noise depends on the seed alone, so that runs compare in pairs."""

    def cells(self) -> list[Cell]:
        grid = itertools.product(self.sigmas, self.sizes, SHARINGS)
        return [{"sharing": way, "samples": size, "sigma": sigma} for sigma, size, way in grid]

    def settings(self, cell: Cell, **run: Any) -> UnrolledSettings:
        options = self.options | cell | run
        return self.SETTINGS(self.sets.training, self.plan.task, self.sets.validation, **options)

    def examine(
        self, experiment: TaskExperiment, seed: int
    ) -> tuple[dict[str, float], dict[str, Any]]:
        cases = enumerate(itertools.islice(self.cases(experiment, seed), TEST_IMAGES))
        each = [case.scores(seed * TEST_IMAGES + number) for number, case in cases]
        images = {name: [scores[name] for scores in each] for name in each[0]}
        details = {"images": images, "filters": _first_filters(experiment)}
        return {name: fmean(values) for name, values in images.items()}, details

    def present(self, records: list[Record]) -> Report:
        title = f"{self.plan.task}: shared against changing weights"
        report = Report(title, [each.row for each in records], findings(records, self.SAMPLES))
        if not records:
            return report
        report.figure(
            "psnr",
            "PSNR against the size of the training set",
            "Lines are means over the seeds, and dots are single runs.",
            size_figures.psnr_by_size(records, self.SAMPLES),
        )
        spread = "Means and standard deviations over the seeds."
        report.table("Test PSNR, in dB", comparison(records, self.SAMPLES), spread)
        report.figure(
            "rss_dof",
            "Residual and degrees of freedom",
            "Of the m measured samples, for each test image and seed. Whiskers span 5 to 95%.",
            size_figures.risk_boxes(records, self.SAMPLES),
        )
        report.table("Risk per measured sample", risk_table(records, self.SAMPLES), spread)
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
                size_figures.spectra(self._untrained(records), records, self.SAMPLES),
            )
        return report

    def _untrained(self, records: list[Record]) -> list[Filters]:
        """The first seed's filters at the start: the shared ones, and then the changing ones."""
        cells = (records[0].cell | {"sharing": way} for way in SHARINGS)
        experiments = (self.settings(cell).experiment() for cell in cells)
        return [filters for experiment in experiments for filters in _first_filters(experiment)]


def _first_filters(experiment: Experiment) -> list[Filters]:
    blocks = [prox for prox in experiment.network.proxes if isinstance(prox, ResidualProx)]
    return [block.lift.kernel.numpy().tolist() for block in blocks]
