"""Getting a picture's channels ready for the denoiser: gaps, stripes, spikes and their noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.planes import LARGEST, channel_groups, distinct_channels, varying_parts
from tfunroll.models.tiles import Tiling
from tfunroll.noise import defects, missing
from tfunroll.noise.description import Noise
from tfunroll.noise.estimation import BLOCKS, UNRELATED, Kind, noise_of, sample
from tfunroll.noise.stripes import Stripes, find_stripes
from tfunroll.types import Array

T = TypeVar("T")

SHARED_PAGES = 24
"""One noise is measured on this many of a series' pictures."""


@dataclass(frozen=True)
class Page:
    """One (height, width, channels) picture of a stack, and what is wrong with it besides noise."""

    stored: Array
    valid: Array | None
    """Which samples are data, unless all are."""
    stripes: Stripes | None = None

    @classmethod
    def inspect(cls, stored: Array, nodata: float | None, repair: bool) -> Self:
        values = _as_float32(stored)
        if nodata is not None:
            values[
                stored == (stored.dtype.type(nodata) if stored.dtype.kind == "f" else nodata)
            ] = np.nan
        valid = np.asarray(missing.measured(values))
        gaps = stored[~valid]
        if len(np.unique(gaps[np.isfinite(gaps) & (np.abs(gaps) >= LARGEST)])) > 2:
            raise InputError(f"the image has values beyond {LARGEST:g}")
        page = cls(stored, valid if gaps.size else None)
        stripes = find_stripes(page.values() if gaps.size else values) if repair else None
        return cls(stored, page.valid, stripes if stripes and np.any(stripes.leftover) else None)

    def values(self, channels: range | None = None, noise: Noise | None = None) -> Array:
        """In float32, with gaps filled and stripes removed, and the defects that `noise` names."""
        part = np.s_[..., channels.start : channels.stop] if channels else np.s_[...]
        values = _as_float32(self.stored[part])
        if self.valid is not None:
            values = np.array(missing.filled(values, self.valid[part]))
        if self.stripes:
            values -= np.asarray(self.stripes.rows[part])
            values -= np.asarray(self.stripes.columns[part])
        if noise and noise.profile and max(chances := noise.profile.verdicts[3:5]) > 0.5:
            tiling = Tiling(defects.REACH)
            (values,) = tiling.apply(lambda x: [defects.without_spikes(x, *chances)], values)
        return values

    def valid_in(self, channels: range) -> Array | None:
        return None if self.valid is None else self.valid[..., channels.start : channels.stop]

    def leftover(self, channels: range) -> float:
        return float(np.mean(np.take(self.stripes.leftover, channels))) if self.stripes else 0.0

    def parts(self) -> list[range]:
        """The channels that may be restored together. Constant ones are in no part."""
        values = self.stored if self.valid is None else self.values()
        everything = range(values.shape[-1])
        groups = channel_groups(len(everything))
        return [everything[at][part] for at in groups for part in varying_parts(values[..., at])]


def measure_noise(pages: Sequence[Page], kind: Kind = "auto") -> list[Noise]:
    """The noise that some pages share, for each part of their channels."""
    pages = spread_out(pages)
    parts = max((page.parts() for page in pages), key=lambda parts: sum(map(len, parts)))
    return [noise for part in parts for noise in _noises(pages, part, kind)]


def spread_out(items: Sequence[T]) -> list[T]:
    places = np.linspace(0, len(items) - 1, min(len(items), SHARED_PAGES))
    return [items[round(place)] for place in places]


def _noises(pages: Sequence[Page], channels: range, kind: Kind) -> list[Noise]:
    count = max(BLOCKS // len(pages), BLOCKS // 8)
    samples, grey = [], True
    for page in pages:
        values = page.values(channels)
        samples.append(sample(values, page.valid_in(channels), count))
        grey = grey and distinct_channels(values).shape[-1] == 1
    blocks = np.concatenate(samples)
    noise = noise_of(blocks[..., :1] if grey else blocks, channels, kind)
    assert noise.profile
    if grey or noise.profile.verdicts.unrelated < UNRELATED:
        return [noise]
    return [noise_of(blocks[..., [at]], channels[at : at + 1], kind) for at in range(3)]


def _as_float32(values: Array) -> Array:
    with np.errstate(over="ignore"):  # A code for no data may lie beyond float32.
        return values.astype(np.float32)
