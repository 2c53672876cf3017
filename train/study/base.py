"""What all studies share: a grid of runs whose learning rates are chosen on validation data."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from tfunroll.errors import InputError
from tfunroll.training.experiment import Experiment
from tfunroll.training.loop import Loop
from tfunroll.training.recipe import Diverged
from tfunroll.training.record import identity_of
from tfunroll.training.run_folder import claim
from tfunroll.training.settings import Settings
from tfunroll.training.workers import default_strategy, experiment_of
from train.study.plan import Plan
from train.study.records import Cell, Record, name_of
from train.study.report import Report
from train.study.sets import Sets

TaskExperiment = TypeVar("TaskExperiment", bound=Experiment)


class Study(ABC, Generic[TaskExperiment]):
    plan: Plan
    sets: Sets
    options: dict[str, Any]
    """The training options that all runs have in common."""
    rates: Sequence[float]

    @abstractmethod
    def cells(self) -> list[Cell]: ...

    @abstractmethod
    def settings(self, cell: Cell, **run: Any) -> Settings:
        """`run` is the seed and the learning rate."""

    @abstractmethod
    def examine(
        self, experiment: TaskExperiment, seed: int
    ) -> tuple[dict[str, float], dict[str, Any]]:
        """The scores and details of a trained network on the test set."""

    @abstractmethod
    def present(self, records: list[Record]) -> Report: ...

    @property
    def protocol(self) -> dict[str, Any]:
        """What records must agree on to be shown together."""
        rates = " ".join(f"{rate:g}" for rate in sorted(self.rates))
        return {"task": self.plan.task, **self.options, "rates": rates, **self.sets.identity()}

    def measure(self, cell: Cell, seed: int, rates: Sequence[float], scratch: Path) -> Record:
        """Train at each rate, and test the network that validates best."""
        losses: dict[str, float | None] = {}
        best: Any = None
        least = math.inf
        for rate in rates:
            try:
                experiment = self._trained(cell, seed, rate, scratch / f"{rate:g}")
                loss = experiment.validate()["loss/validation"]
            except Diverged:
                loss = math.inf
            losses[f"{rate:g}"] = loss if math.isfinite(loss) else None
            if loss < least:
                best, least = experiment, loss
        if best is None:
            raise InputError(f"{name_of(cell, seed)} diverged; try lower --rates")
        return Record(cell, seed, best.recipe.learning_rate, *self.examine(best, seed), losses)

    def logs(self, cell: Cell, seed: int) -> Path:
        return self.plan.folder / "logs" / name_of(cell, seed)

    def _trained(self, cell: Cell, seed: int, rate: float, folder: Path) -> Experiment:
        settings, strategy = self.settings(cell, seed=seed, learning_rate=rate), default_strategy()
        experiment = experiment_of(settings, strategy)
        with claim(folder, identity_of(settings, experiment)):
            loop = Loop(experiment, folder, strategy, logs=self.logs(cell, seed) / folder.name)
            loop.run(settings.budget(), verbose=False)
        return experiment
