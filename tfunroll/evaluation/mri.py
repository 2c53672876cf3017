"""Scoring MRI on fully sampled slices: they are undersampled, and magnitudes are compared."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from tfunroll.errors import InputError
from tfunroll.evaluation.trials import PEAK, Scores, Trial, average
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.restore.mri.reconstruction import reconstruct_mri
from tfunroll.restore.mri.slices import Slice
from tfunroll.simulate.masks import as_mask
from tfunroll.simulate.scanner import complex_noise
from tfunroll.types import Array


def mri_trials(
    network: UnrolledNetwork, slices: Iterable[Slice], mask: str, sigma: float, seed: int = 0
) -> Iterator[Trial]:
    """Of the model alone. The input is the zero-filled image. Blank slices are passed over."""
    rng = np.random.default_rng(seed)
    for full in slices:
        if not full.is_full:
            raise InputError("the k-space is undersampled, so there is no truth to score by")
        if not (truth := full.plain).any():
            continue
        peak, shape = _peak(truth), full.kspace.shape
        sampled = as_mask(mask, shape[1:], rng) & full.mask
        noise = np.float32(sigma * peak / PEAK) * complex_noise(shape, rng)
        measured = replace(full, kspace=sampled * (full.kspace + noise))
        result = full.cropped(
            reconstruct_mri(measured.kspace, sampled, network, fallback=False).image
        )
        yield scored(truth, measured.plain, np.abs(result))


def scored(truth: Array, zero_filled: Array, result: Array) -> Trial:
    clean, before, after = (
        x[..., None] * (PEAK / _peak(truth)) for x in (truth, zero_filled, result)
    )
    inputs = Trial.scored(clean, before, before).scores
    errors = (float(np.sum((x - clean) ** 2) / np.sum(clean**2)) for x in (before, after))
    more = dict(zip(("input_nmse", "nmse"), errors, strict=True))
    return Trial.scored(clean, before, after, input_ssim=inputs["ssim"], **more)


def summary_of(scores: list[Scores], protocol: Scores) -> Scores:
    if not scores:
        raise InputError("every slice is blank")
    return average(scores, protocol) | {"peak": "each slice's maximum, or 255 for 8-bit images"}


def _peak(truth: Array) -> float:
    eight_bit = 1.5 < truth.max() < 255.5 and np.allclose(truth, truth.round(), atol=0.01)
    return PEAK if eight_bit else float(truth.max())
