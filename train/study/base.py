"""What all studies share: a grid of runs, each of which is tuned on validation data."""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import keras
from tensorboard.summary import Writer

from tfunroll.errors import InputError
from tfunroll.training.experiment import Experiment
from tfunroll.training.keras_loop import assign, copies
from tfunroll.training.recipe import Diverged
from tfunroll.training.refitting import Compiled, Point, Refitter
from tfunroll.training.settings import Settings
from train.study.plan import Plan
from train.study.records import Cell, Choice, Record, Trial, name_of
from train.study.report import Report
from train.study.sets import Sets

TaskExperiment = TypeVar("TaskExperiment", bound=Experiment)


class Study(ABC, Generic[TaskExperiment]):
    plan: Plan
    sets: Sets
    options: dict[str, Any]
    """The training options that all runs have in common."""
    rates: Sequence[float]
    alphas: Sequence[float] = ()

    @abstractmethod
    def cells(self) -> list[Cell]: ...

    @abstractmethod
    def settings(self, cell: Cell, **run: Any) -> Settings:
        """`run` is the seed and the learning rate."""

    @abstractmethod
    def validate(self, experiment: TaskExperiment) -> float:
        """In decibels, on the validation set."""

    @abstractmethod
    def examine(
        self, experiment: TaskExperiment, seed: int
    ) -> tuple[dict[str, float], dict[str, Any]]:
        """The scores and details of a trained network on the test set."""

    @abstractmethod
    def present(self, records: list[Record]) -> Report: ...

    @property
    def choices(self) -> list[Choice]:
        """What the first seed of each cell tries."""
        starts: list[Choice] = [{"alpha": alpha} for alpha in self.alphas] or [{}]
        return [{"learning_rate": rate} | start for rate in self.rates for start in starts]

    @property
    def protocol(self) -> dict[str, Any]:
        """What records must agree on to be shown together."""
        tried = {"rates": self.rates, "alphas": self.alphas}
        lists = {name: " ".join(f"{x:g}" for x in each) for name, each in tried.items() if each}
        return {"task": self.plan.task, **self.options, **lists, **self.sets.identity()}

    def measure(self, cell: Cell, seed: int, choices: Sequence[Choice]) -> Record:
        """Train with each choice. Test the one that validates best, at its peak and at its end."""
        trials, winner, highest = [], None, -math.inf
        for choice in choices:
            try:
                experiment, trial, best = self._trained(cell, seed, choice)
            except Diverged:
                trials.append(Trial(choice, []))
                continue
            trials.append(trial)
            if trial.peak.score > highest:
                highest = trial.peak.score
                winner = experiment, trial, best, copies(experiment.network.weights)
        if winner is None:
            raise InputError(f"{name_of(cell, seed)} diverged; try lower --rates")

        experiment, trial, best, last = winner
        assign(experiment.network.weights, last)
        at_peak = scores, details = self.examine(experiment, seed)
        if trial.peak != trial.curve[-1]:
            assign(experiment.network.weights, best)
            at_peak = self.examine(experiment, seed)
        scores = scores | {f"best_{name}": value for name, value in at_peak[0].items()}
        details = details | {
            "best": at_peak[1],
            "arithmetic": f"{keras.backend.backend()}, {experiment.precision}",
        }
        return Record(cell, seed, trial.choice, scores, details, trials)

    def experiment(self, cell: Cell, seed: int, choice: Choice) -> Any:
        """Untrained."""
        return self.settings(cell, seed=seed, learning_rate=choice["learning_rate"]).experiment()

    def compiled(
        self, function: Callable[[TaskExperiment, Any], Any], experiment: TaskExperiment
    ) -> Callable[[Any], Any]:
        """From arrays to arrays. Runs of one architecture share a network, and so a program."""
        key = experiment.network.architecture, function
        if key not in self._programs:
            self._programs[key] = Compiled(experiment.network, partial(function, experiment))
        return self._programs[key].predict_on_batch

    def scratch(self, cell: Cell, seed: int) -> Path:
        return self.plan.folder / "unfinished" / name_of(cell, seed)

    @cached_property
    def _programs(self) -> dict[Any, Any]:
        return {}

    def _trained(self, cell: Cell, seed: int, choice: Choice) -> tuple[Any, Trial, list[Any]]:
        experiment = self.experiment(cell, seed, choice)
        key = experiment.network.architecture
        if key not in self._programs:
            self._programs[key] = Refitter(experiment, self.settings(cell).budget().steps or 1)
        name = ",".join(f"{option}={value:g}" for option, value in choice.items())
        # A checkpoint of other data or steps must not be taken up.
        mark = zlib.crc32(str(self.protocol).encode())
        checkpoint = self.scratch(cell, seed) / f"{name},{mark:08x}.npz"
        board = Writer(str(self.plan.folder / "logs" / name_of(cell, seed) / name))

        def watch(point: Point) -> None:
            board.add_scalar("validation, dB", point.score, point.step)
            board.add_scalar("loss/training", point.training_loss, point.step)

        with closing(board):
            score = partial(self.validate, experiment)
            curve, best = self._programs[key].fit(experiment, score, checkpoint, watch)
        return experiment, Trial(choice, curve), best
