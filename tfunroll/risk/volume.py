"""From the errors of planes that were denoised alone to their errors after a correction."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tfunroll.risk.plane import SURE
from tfunroll.risk.report import WIDEST_SPREAD, Estimate, Refusal
from tfunroll.risk.sensitivity import smooth
from tfunroll.types import Array

POOLED_SAMPLES = 1 << 17
"""A ratio of two probed sums is taken over enough planes to hold this many."""


class Terms(NamedTuple):
    """Of one result of a plane, for each sample and in the plane's squared units."""

    rss: float
    covariance: float
    """Between the noise and the result: tr JC, which is the error of the best possible one."""

    @classmethod
    def of(cls, removed: Array, covariance: Array) -> "Terms":
        return cls(*(float(x.mean(dtype=np.float64)) for x in (np.square(removed), covariance)))


def local_error(covariance: Array) -> Array:
    """Up to a factor."""
    return np.maximum(np.asarray(smooth(covariance)), 0)


def corrected(
    outcomes: Sequence[Estimate | Refusal],
    alone: Sequence[Terms],
    together: Sequence[Terms],
    near_optimal: bool,
) -> list[Estimate | Refusal]:
    """Each estimate has its new map already, and still the figures of the plane alone."""
    results = list(outcomes)
    for at, (estimate, before, after) in enumerate(zip(outcomes, alone, together, strict=True)):
        if isinstance(estimate, Refusal):
            continue
        count, following = estimate.squared_error.size, after.covariance - before.covariance
        reach = POOLED_SAMPLES // (2 * count)
        nearby = slice(max(at - reach, 0), at + reach + 1)
        old, new = (sum(x.covariance for x in terms[nearby]) for terms in (alone, together))
        # SURE's own difference is exact when σ is, but it leaves the whole of any other doubt.
        mse, spread = estimate.mse + after.rss - before.rss + 2 * following, estimate.spread
        if estimate.method != SURE and near_optimal and min(old, new) > 0:
            mse, spread = estimate.mse * new / old, math.hypot(spread, 0.2 * math.log(new / old))
        elif estimate.method != SURE:
            spread *= estimate.mse / max(mse, 1e-9 * estimate.mse)
        dof = estimate.dof and estimate.dof + count * following / estimate.sigma**2
        results[at] = replace(estimate, mse=mse, spread=spread, dof=dof)
        if spread >= WIDEST_SPREAD:
            results[at] = Refusal("the error is too small beside the noise to give a figure")
    return results
