"""Getting a picture's channels ready for the denoiser: its gaps, stripes and spikes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tfunroll.errors import InputError
from tfunroll.models.tiles import Tiling
from tfunroll.noise import defects, missing
from tfunroll.noise.description import Noise
from tfunroll.noise.stripes import Stripes, find_stripes
from tfunroll.planes import LARGEST, channel_groups, varying_parts
from tfunroll.types import Array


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
        return page.without_stripes() if repair else page

    def without_stripes(self) -> Self:
        stripes = find_stripes(self.values())
        return replace(self, stripes=stripes) if np.any(stripes.leftover) else self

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


def _as_float32(values: Array) -> Array:
    with np.errstate(over="ignore"):  # A code for no data may lie beyond float32.
        return values.astype(np.float32)
