"""The estimated error of a result, put together from those of its planes."""

import math
from dataclasses import dataclass, field

import numpy as np
import tensorflow as tf

from tfunroll.errors import InputError
from tfunroll.planes import LARGEST
from tfunroll.types import Array, Tensor

Z_95 = 1.96
WIDEST_SPREAD = 4 * math.log(10) / 10 / Z_95
"""That of the error's logarithm, at which the interval reaches 4 dB to either side."""


@dataclass(frozen=True, eq=False)
class Risk:
    """Figures that the assumptions do not support are None, and `reason` says why."""

    rmse: float | None = None
    psnr: float | None = None
    interval: tuple[float, float] | None = None
    """The 95% interval of `psnr`, in dB. Its upper end is infinite if zero error is plausible."""
    error_map: Array | None = field(default=None, repr=False)
    """The RMS error near each pixel, in the image's shape and units."""
    rss: float | None = None
    """‖result − input‖²."""
    dof: float | None = None
    """The degrees of freedom: the trace of ∂result/∂input."""
    measurement_rmse: float | None = None
    """The error as the measurement sees it, which for denoising is `rmse`."""
    sigma: float | None = None
    """The noise level that the figures rest on."""
    method: str | None = None
    reason: str | None = None
    """Why figures are missing, or why SURE was not used although σ was given."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """The mean squared error of one plane."""

    method: str
    mse: float
    variance: float
    """The variance of `mse` that averages out over planes."""
    spread: float
    """The standard deviation of log `mse` that similar planes share."""
    squared_error: Array
    """The local error, up to a factor."""
    dof: float | None
    sigma: float
    remark: str | None = None


@dataclass(frozen=True)
class Refusal:
    reason: str


def peak_of(image: Array, peak: float | None) -> float:
    if peak is None:
        return float(np.iinfo(image.dtype).max) if image.dtype.kind in "iu" else 1.0
    if not 0 < peak < LARGEST:
        raise InputError(f"peak must be a positive number below {LARGEST:g}, not {peak}")
    return peak


def with_rounding(sigma: float | None, image: Array) -> float | None:
    """Storing as integers adds to the noise."""
    return sigma and math.sqrt(sigma**2 + (image.dtype.kind in "iu") / 12)


def decibels(peak: float, mse: float) -> float:
    return 10 * math.log10(peak**2 / mse) if mse > 0 else math.inf


def combined(shares: Tensor, mses: Tensor, variances: Tensor, spreads: Tensor) -> list[Tensor]:
    """Over planes with these shares of the samples: the mean squared error, the ends of its
    interval, and whether it stands out from chance. For arrays and tensors alike."""
    mse, variance, spread = map(
        tf.reduce_sum, (shares * mses, shares**2 * variances, shares * mses * spreads)
    )
    margin, widening = Z_95 * tf.sqrt(variance), tf.exp(Z_95 * spread / mse)
    return [mse, tf.nn.relu(mse - margin) / widening, (mse + margin) * widening, mse > margin / 2]


def summarise(
    outcomes: list[Estimate | Refusal],
    error_map: Array,
    map_planes: list[Array],
    rss: float,
    peak: float,
    rounding: float = 0.0,
) -> Risk:
    """Combine planes. `map_planes` are views of `error_map`, one per outcome, to be filled in."""
    estimates = [outcome for outcome in outcomes if isinstance(outcome, Estimate)]
    if reasons := [outcome.reason for outcome in outcomes if isinstance(outcome, Refusal)]:
        scope = f" (in {len(reasons)} of {len(outcomes)} planes)" if estimates else ""
        return Risk(rss=rss, reason=reasons[0] + scope)
    if not estimates:
        return Risk(rss=rss, reason="the picture is blank")

    sizes = np.array([plane.size for plane in map_planes])
    shares = sizes / sizes.sum()
    mses, variances, spreads, sigmas = np.array(
        [(plane.mse, plane.variance, plane.spread, plane.sigma) for plane in estimates]
    ).T
    dofs = [estimate.dof for estimate in estimates if estimate.dof is not None]
    mse, best, worst, measurable = map(float, combined(shares, mses, variances, spreads))
    dof = sum(dofs) if dofs else None
    if not measurable:
        return Risk(rss=rss, dof=dof, reason="the error is too small to measure in so few pixels")

    for estimate, plane in zip(estimates, map_planes, strict=True):
        level = estimate.mse if estimate.mse > 0 else mse
        plane[...] = estimate.squared_error
        plane *= level / (estimate.squared_error.mean() or 1)
        plane += rounding
        np.sqrt(plane, out=plane)
    mse, best, worst = (error + rounding for error in (mse, best, worst))
    return Risk(
        rmse=math.sqrt(mse),
        psnr=decibels(peak, mse),
        interval=(decibels(peak, worst), decibels(peak, best)),
        error_map=error_map,
        rss=rss,
        dof=dof,
        measurement_rmse=math.sqrt(mse),
        sigma=math.sqrt(shares @ sigmas**2),
        method=" and ".join(dict.fromkeys(estimate.method for estimate in estimates)),
        reason=next((estimate.remark for estimate in estimates if estimate.remark), None),
    )
