"""What a user can choose about a study."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Self

from tfunroll.errors import InputError


@dataclass(frozen=True)
class Plan:
    """None, or an empty list, leaves a choice to the preset."""

    task: str
    data: str | None = None
    val: str | None = None
    test: str | None = None
    out: str | None = None
    preset: Literal["fast", "paper"] = "fast"
    network: Literal["paper", "fast"] = "paper"
    sizes: tuple[int, ...] = ()
    sigmas: tuple[float, ...] = ()
    rates: tuple[float, ...] = ()
    seeds: int = 2
    steps: int | None = None

    def __post_init__(self) -> None:
        counts = {"sizes": self.sizes, "rates": self.rates, "seeds": [self.seeds]}
        for name, values in (counts | {"steps": [self.steps]}).items():
            if wrong := [x for x in values if x is not None and not 0 < x < math.inf]:
                raise InputError(f"{name} must be positive, not {wrong[0]}")
        if self.network == "fast" and (self.preset == "paper" or self.task == "speech"):
            raise InputError("--network fast applies to the fast preset of the image tasks")

    @property
    def folder(self) -> Path:
        return Path(self.out or f"runs/study-{self.task}")


class Share(NamedTuple):
    """The part of a study that one machine runs."""

    number: int
    machines: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"(\d+)/(\d+)", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise ValueError(f"{text} is not of the form 2/4, for the second of four machines")
        return cls(int(match[1]), int(match[2]))
