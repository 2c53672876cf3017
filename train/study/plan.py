"""What a user can choose about a study."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from tfunroll.errors import InputError

TASKS_OF = (
    dict.fromkeys(("width", "alphas", "patch_size"), ("denoise", "deblur", "mri"))
    | {"test_side": ("denoise", "deblur")}
    | dict.fromkeys(("frame_length", "ratios", "decoder", "redundancies", "scales"), ("speech",))
)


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
    batch_size: int | None = None
    width: int | None = None
    alphas: tuple[float, ...] = ()
    patch_size: int | None = None
    test_side: int | None = None
    units: bool = True
    frame_length: int | None = None
    ratios: tuple[float, ...] = ()
    decoder: Literal["dad", "ista"] | None = None
    redundancies: tuple[int, ...] = ()
    scales: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        for name, value in self.given(*vars(self)).items():
            if self.task not in TASKS_OF.get(name, (self.task,)):
                raise InputError(
                    f"--{name.replace('_', '-')} does not apply to the {self.task} study"
                )
            for number in value if isinstance(value, tuple) else (value,):
                if name in ("alphas", "ratios") and not 0 < number < 1:
                    raise InputError(f"{name} must be between 0 and 1, not {number}")
                if type(number) in (int, float) and name != "sigmas" and not 0 < number < math.inf:
                    raise InputError(f"{name} must be positive, not {number}")
        if self.frame_length and not 256 <= self.frame_length <= 2048:
            raise InputError(f"frame_length must be from 256 to 2048, not {self.frame_length}")
        if self.network == "fast" and (self.preset == "paper" or self.task == "speech"):
            raise InputError("--network fast applies to the fast preset of the image tasks")

    def given(self, *names: str) -> dict[str, Any]:
        """Those of the options that are not left to the preset."""
        return {name: value for name in names if (value := getattr(self, name)) not in (None, ())}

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
