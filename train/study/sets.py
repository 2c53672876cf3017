"""The data of a study."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.recordings import train_and_test
from tfunroll.io.sources import Collection, Source
from train.study.plan import Plan

TEST_GROUPS = 68


@dataclass(frozen=True)
class Sets:
    training: list[Source]
    validation: list[Source] | None
    """None leaves each run to hold out part of the training set, always the same."""
    test: list[Source]

    @classmethod
    def of(
        cls,
        plan: Plan,
        listed: Callable[[Collection], list[Source]],
        examples: Callable[[], list[Source]],
        owners: Callable[[list[Source]], list[str]] | None = None,
    ) -> Self:
        """With no test set, a fifth of the files is one. Files of one owner stay together."""
        data, test = train_and_test(plan.data or examples())
        training, validation = listed(data), listed(plan.val) if plan.val else None
        if named := plan.test or test:
            return cls(training, validation, listed(named))
        keys = owners(training) if owners else list(map(str, range(len(training))))
        groups = np.random.default_rng(0).permutation(list(dict.fromkeys(keys)))
        if len(groups) < 2:
            raise InputError(f"{plan.data} leaves nothing to test on; name more data with --test")
        held = set(groups[: np.clip(len(groups) // 5, 1, TEST_GROUPS)])
        pairs = list(zip(training, keys, strict=True))
        kept = [source for source, key in pairs if key not in held]
        return cls(kept, validation, [source for source, key in pairs if key in held])

    def __post_init__(self) -> None:
        tested = {source.resolve() for source in self.test if isinstance(source, Path)}
        for source in self.training + (self.validation or []):
            if isinstance(source, Path) and source.resolve() in tested:
                raise InputError(
                    f"{source} is in the test set, and must not also train or validate"
                )

    def identity(self) -> dict[str, str]:
        """Of names and sizes, so that it is the same wherever a machine keeps the files."""
        return {f"{name} set": _digest(sources) for name, sources in vars(self).items() if sources}


def _digest(sources: list[Source]) -> str:
    marks = [(x.name, x.stat().st_size) if isinstance(x, Path) else x.shape for x in sources]
    return f"{len(sources)} items ({hashlib.sha256(str(marks).encode()).hexdigest()[:8]})"
