"""The readouts of an ISMRMRD file, and the frames that they make up."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.extra import library
from tfunroll.io.mri.placement import heights_of
from tfunroll.types import Array

COUNTERS = ("repetition", "set", "phase", "contrast", "slice")
STEPS = ("kspace_encode_step_1", "kspace_encode_step_2")
_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class Readouts:
    """Some of a file's readouts, whose samples are still on disk."""

    path: Path
    dataset: str
    places: Array
    heads: Array

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, chosen: Array | slice) -> Self:
        return type(self)(self.path, self.dataset, self.places[chosen], self.heads[chosen])

    def joined(self, others: Self) -> Self:
        places, firsts = np.unique(np.concatenate([self.places, others.places]), True)
        heads = np.concatenate([self.heads, others.heads])[firsts]
        return type(self)(self.path, self.dataset, places, heads)

    def counter(self, name: str) -> Array:
        return self.heads["idx"][name].astype(int)

    def flagged(self, *names: str) -> Array:
        ismrmrd = library("ismrmrd")
        bits = sum(1 << (getattr(ismrmrd, f"ACQ_IS_{name}") - 1) for name in names)
        return self.heads["flags"] & np.uint64(bits) != 0

    @property
    def lengths(self) -> Array:
        heads = self.heads
        return heads["number_of_samples"].astype(int) - heads["discard_pre"] - heads["discard_post"]

    @property
    def coils(self) -> int:
        if np.ptp(self.heads["active_channels"]):
            raise InputError("its readouts differ in their number of coils")
        return int(self.heads["active_channels"][0])

    def records(self) -> Iterator[tuple[Array, Array]]:
        """Each one's (coils, samples) and its trajectory of (samples, dimensions)."""
        for start in range(0, len(self), _AT_ONCE):
            with library("h5py").File(self.path, "r") as file:
                records = file[self.dataset][self.places[start : start + _AT_ONCE]]
            for head, values, points in zip(
                records["head"], records["data"], records["traj"], strict=True
            ):
                count = int(head["number_of_samples"])
                kept = slice(int(head["discard_pre"]), count - int(head["discard_post"]))
                samples = values.view(np.complex64).reshape(-1, count)
                yield samples[:, kept], points.reshape(count, points.size // count)[kept]


class Frames:
    """Imaging readouts by slice and volume, with the slices in the order of their positions."""

    def __init__(self, readouts: Readouts) -> None:
        self.readouts = readouts
        numbers, firsts, slices = np.unique(readouts.counter("slice"), True, True)
        heads = readouts.heads[firsts]
        positions = heads["position"].astype(float)
        directions = np.stack([heads[f"{a}_dir"] for a in ("read", "phase", "slice")], 1)
        heights = heights_of(positions, directions[:, :2])
        self.are_parallel = heights is not None
        order = np.argsort(numbers if heights is None else heights, kind="stable")
        if heights is not None and np.cross(*directions[0, :2]) @ directions[0, 2] < 0:
            order = np.argsort(-heights, kind="stable")
        self.positions, self.directions = positions[order], directions[0].astype(float)
        self.were_shuffled = bool((np.diff(order) < 0).any())
        columns = [*map(readouts.counter, COUNTERS[:-1]), np.argsort(order)[slices]]
        self.counters, self._frame_of = np.unique(np.stack(columns, 1), return_inverse=True, axis=0)
        self.counters[:, -1] = numbers[order][self.counters[:, -1]]
        volumes, uneven = divmod(len(self), len(numbers))
        self.is_even = not uneven and volumes == len(np.unique(self.counters[:, :-1], axis=0))
        self.volumes = volumes if self.is_even else 1

    def __len__(self) -> int:
        return len(self.counters)

    def __getitem__(self, index: int) -> Readouts:
        return self.readouts[self._frame_of == index]

    def includes(self, index: int, others: Readouts) -> Array:
        """Which of some other readouts have this frame's counters."""
        return (np.stack(list(map(others.counter, COUNTERS)), 1) == self.counters[index]).all(1)

    def alike(self, index: int, *names: str) -> tuple[int, ...]:
        """The frames that agree with this one in the named counters."""
        counters = self.counters[:, [COUNTERS.index(name) for name in names]]
        return tuple(np.flatnonzero((counters == counters[index]).all(axis=1)).tolist())
