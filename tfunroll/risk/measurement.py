"""The error that can be estimated behind an operator: ‖Φ(result − truth)‖².

What Φ removes leaves no trace in the measurement, so the error of the image itself is unknowable.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tfunroll.models.tiles import Tiling, thinned
from tfunroll.noise.description import WhiteNoise
from tfunroll.risk.plane import IDENTITY, SURE, squared_distance
from tfunroll.risk.probes import random_signs
from tfunroll.risk.report import Risk
from tfunroll.risk.sensitivity import finite_difference, noiseless, probes_for
from tfunroll.types import Array

NO_PSNR = "the measurement says nothing of the detail that it lost, so only its own error is given"


@dataclass(frozen=True)
class MeasurementRisk:
    """Of one plane. Without a method there is no estimate, and `reason` says why."""

    count: int
    rss: float
    method: str | None = None
    squared_error: float = 0.0
    dof: float | None = None
    sigma: float = 0.0
    reason: str | None = None


def assess_measurement(
    measured: Array,
    predicted: Array,
    predict: Callable[[Array], Array],
    tiling: Tiling,
    found: WhiteNoise,
    sigma: float | None,
) -> MeasurementRisk:
    """`found` is the noise as estimated, of infinite tolerance if it could not be measured."""
    # The holes of a mask are not measurements, and have no noise.
    count = int(np.count_nonzero((measured != 0) | (predicted != 0))) or 1
    rss = squared_distance(predicted, measured)
    unchecked = sigma is not None and math.isinf(found.tolerance)
    if sigma == 0 and (unchecked or found.doubt):
        return MeasurementRisk(count, rss, "the residual, as σ is 0", rss)
    if not unchecked:
        if found.doubt:
            return MeasurementRisk(count, rss, reason=found.doubt)
        flags = noiseless(thinned(measured).astype(np.float32), found.profile_for(measured))
        if max(map(np.mean, flags)) > 0.01:
            return MeasurementRisk(count, rss, reason="some pixels are clipped or blank")
    borne_out = sigma is not None and (unchecked or abs(sigma / found.sigma - 1) < found.tolerance)
    level = sigma if sigma and borne_out else found.sigma

    def diagonal(piece: Array, result: Array) -> list[Array]:
        rng, probes = np.random.default_rng(0x5EED), probes_for(piece)
        derivative = finite_difference(predict)
        signs = (random_signs(piece.shape, rng) for _ in range(probes))
        return [np.mean([b * derivative(piece, result, level * b) for b in signs], axis=0) / level]

    (dof,) = tiling.apply(diagonal, measured, predicted, summed=1)
    sure, identity = rss + level**2 * (2 * dof - count), level**2 * dof
    # An estimated σ unsettles SURE, and hardly the identity; but only SURE notices a poor result.
    slack = 0 if borne_out else 2 * found.tolerance * count * level**2
    method, error = (SURE, sure) if borne_out or sure > identity + slack else (IDENTITY, identity)
    if error <= math.sqrt(2 * count) * level**2:
        reason = "the error is too small to measure in so few pixels, or σ is too high"
        return MeasurementRisk(count, rss, dof=dof, reason=reason)
    return MeasurementRisk(count, rss, method, error, dof, level)


def summarise_measurements(planes: list[MeasurementRisk]) -> Risk:
    rss, count = sum(plane.rss for plane in planes), sum(plane.count for plane in planes)
    reasons = [plane.reason for plane in planes if plane.reason]
    if reasons or not planes:
        return Risk(rss=rss, reason=reasons[0] if reasons else "the picture is blank")
    dofs = [plane.dof for plane in planes if plane.dof is not None]
    return Risk(
        rss=rss,
        dof=sum(dofs) if dofs else None,
        measurement_rmse=math.sqrt(sum(plane.squared_error for plane in planes) / count),
        sigma=math.sqrt(
            np.average([p.sigma**2 for p in planes], weights=[p.count for p in planes])
        ),
        method=" and ".join(dict.fromkeys(str(plane.method) for plane in planes)),
        reason=NO_PSNR,
    )
