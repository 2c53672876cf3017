"""What a study has measured: one file for each cell and seed."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from tfunroll.errors import InputError
from tfunroll.io import atomic_path

Cell = dict[str, Any]
"""One combination of the settings that a study varies, apart from seed and learning rate."""


@dataclass(frozen=True)
class Record:
    cell: Cell
    seed: int
    learning_rate: float
    scores: dict[str, float]
    details: dict[str, Any] = field(default_factory=dict)
    """What only the figures need."""
    validation_losses: dict[str, float | None] = field(default_factory=dict)
    """By learning rate. None is a run that diverged."""
    protocol: dict[str, Any] = field(default_factory=dict)

    @property
    def row(self) -> dict[str, Any]:
        return self.cell | {"seed": self.seed, "learning_rate": self.learning_rate} | self.scores

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls(**json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise InputError(
                f"{path} is not a study's record; delete it to run it again"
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
