"""What a study has measured: one file for each cell and seed."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from tfunroll.errors import InputError
from tfunroll.io import atomic_path
from tfunroll.training.refitting import Point

Cell = dict[str, Any]
"""One combination of the settings that a study varies, apart from the seed and the choices."""
Choice = dict[str, float]
"""What is chosen on validation data: `learning_rate`, and perhaps the first `alpha`."""


@dataclass(frozen=True)
class Trial:
    choice: Choice
    curve: list[Point]
    """Empty if the run diverged."""

    @property
    def peak(self) -> Point:
        return max(self.curve, key=lambda point: point.score)


@dataclass(frozen=True)
class Record:
    cell: Cell
    seed: int
    choice: Choice
    scores: dict[str, float]
    """Of the last weights, and after `best_` of those that validated best."""
    details: dict[str, Any] = field(default_factory=dict)
    """What only the figures need."""
    trials: list[Trial] = field(default_factory=list)
    protocol: dict[str, Any] = field(default_factory=dict)

    @property
    def row(self) -> dict[str, Any]:
        return self.cell | {"seed": self.seed} | self.choice | self.scores

    @property
    def trial(self) -> Trial:
        """The one that was tested."""
        return next(trial for trial in self.trials if trial.choice == self.choice)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            stored = json.loads(path.read_bytes())
            trials = [Trial(x["choice"], [Point(*p) for p in x["curve"]]) for x in stored["trials"]]
            return cls(**stored | {"trials": trials})
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(
                f"{path} is not a record of this version's studies; delete it to run it again"
            ) from error

    def write(self, path: Path) -> None:
        with atomic_path(path) as draft:
            draft.write_text(json.dumps(asdict(self)))


def name_of(cell: Cell, seed: int) -> str:
    return ",".join(f"{name}={value}" for name, value in (cell | {"seed": seed}).items())


def grouped(records: Iterable[Record], *names: str) -> dict[Any, list[Record]]:
    """By the value of one setting, or by a tuple of several, in their order of appearance."""
    groups = defaultdict(list)
    for record in records:
        key = tuple(record.row[name] for name in names)
        groups[key if len(names) > 1 else key[0]].append(record)
    return dict(groups)


def scores_of(records: Iterable[Record], name: str) -> list[float]:
    return [record.scores[name] for record in records]
