"""Offsets that whole rows or columns share, as read-out electronics leave them."""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfunroll.models.graphs import any_size
from tfunroll.types import Tensor

SHORTEST = 32
"""Stripes cannot be told from the scene in fewer lines, or in shorter ones."""
SAMPLES = 512
"""Of each line."""


class Stripes(NamedTuple):
    rows: Tensor
    columns: Tensor
    """(height, 1, channels) and (1, width, channels): what to subtract."""
    leftover: Tensor
    """(channels,): the variance that stays. Slow changes across the lines look like the scene."""


@any_size
def find_stripes(plane: Tensor) -> Stripes:
    height, width = tf.unstack(tf.shape(plane)[:2])
    rows, across = _offsets(tf.transpose(plane[:, :: (width - 1) // SAMPLES + 1], (2, 0, 1)))
    columns, down = _offsets(tf.transpose(plane[:: (height - 1) // SAMPLES + 1], (2, 1, 0)))
    return Stripes(tf.transpose(rows)[:, None], tf.transpose(columns)[None], across + down)


@any_size
def _offsets(lines: Tensor) -> tuple[Tensor, Tensor]:
    """For (channels, lines, samples)."""
    none = tf.zeros(tf.shape(lines)[:2]), tf.zeros(tf.shape(lines)[:1])
    return tf.cond(
        tf.reduce_min(tf.shape(lines)[1:]) < SHORTEST, lambda: none, lambda: _solve(lines)
    )


def _solve(lines: Tensor) -> tuple[Tensor, Tensor]:
    """Wiener's estimate, from the typical step between one line and the next."""
    contrast = tf.reduce_max(lines, (1, 2))[:, None] - tf.reduce_min(lines, (1, 2))[:, None] + 1e-30
    steps = (lines[:, 1:] - lines[:, :-1]) / contrast[..., None]
    common, chance, grain = _typical(steps)
    fine, middle = _power(common, 1 / 3, 1 / 2), _power(common, 1 / 6, 1 / 3)
    # A grating has few frequencies, ruled lines have few steps, and a bar code is no faint hiss.
    variance = tf.minimum(
        tf.minimum(fine, middle), 1.5 * (_quantile(tf.abs(common), 0.3) / 0.545) ** 2
    )
    faint = tf.sqrt(fine) < tf.minimum(0.2, 10 * _quantile(grain, 0.5))
    likely = faint & (middle < 4 * fine) & (variance > 3 * _power(chance, 1 / 3, 1 / 2))
    variance = tf.where(likely, variance, 0) + 1e-20

    weights = tf.ones_like(common)
    for _ in range(2):  # Edges that cross the whole picture are left out, and so are slopes.
        trend = _smooth(weights * common) / (_smooth(weights) + 1e-6)
        weights = tf.cast(tf.square(common - trend) < 40 * variance, tf.float32)
    scatter = 2 * (_quantile(tf.abs(chance), 0.7) ** 2) + 0.002 * variance
    before, after = tf.pad(weights, [(0, 0), (1, 0)]), tf.pad(weights, [(0, 0), (0, 1)])
    pulls = tf.pad(weights * (common - trend), [(0, 0), (1, 1)])
    diagonals = tf.stack([-after, before + after + scatter / variance, -before], axis=1)
    offsets = tf.linalg.tridiagonal_solve(diagonals, (pulls[:, :-1] - pulls[:, 1:])[..., None])
    leftover = tf.minimum(tf.sqrt(variance * (scatter + 0.02 * variance)) / 2, variance)
    kept = tf.cast(likely, tf.float32) * contrast
    return offsets[..., 0] * kept, (leftover * kept**2)[:, 0]


def _typical(steps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each line's step where the scene is plain, what chance adds to that, and the steps' spread.

    Stripes are the same in both halves of a line, so the halves' difference shows the chance.
    """
    # A median alone would stick to whole numbers.
    deviations = steps - (median := _quantile(steps, 0.5))
    spread = tf.reduce_mean(tf.abs(deviations), axis=-1, keepdims=True)
    deviations = tf.clip_by_value(deviations, -2 * spread, 2 * spread)
    energy = tf.nn.avg_pool2d(tf.square(deviations)[..., None], (3, 9), 1, "SAME")[..., 0]
    plain = tf.reduce_mean(_quantile(energy, 0.3), axis=1, keepdims=True)
    weights, half = tf.square(1 / (energy / (plain + 1e-12) + 0.3)), tf.shape(steps)[-1] // 2
    whole, left, right = (
        tf.math.divide_no_nan(
            *(tf.reduce_sum(x[part], -1) for x in (weights * deviations, weights))
        )
        for part in (np.s_[...], np.s_[..., :half], np.s_[..., half:])
    )
    return median[..., 0] + whole, (left - right) / 2, spread[..., 0]


def _power(steps: Tensor, lowest: float, highest: float) -> Tensor:
    """The variance of white offsets whose steps have this median power in a band."""
    length = tf.cast(tf.shape(steps)[-1], tf.float32)
    window = tf.signal.hann_window(tf.shape(steps)[-1]) ** 0.25
    spectrum = tf.abs(tf.signal.rfft(steps * window)) ** 2 / tf.reduce_sum(window**2)
    band = tf.range(tf.math.ceil(lowest * length), highest * length)
    power = tf.gather(spectrum, tf.cast(band, tf.int32), axis=-1)
    return _quantile(power / (2 * tf.sin(math.pi * band / length)) ** 2, 0.5) / math.log(2)


def _smooth(values: Tensor) -> Tensor:
    for _ in range(2):
        values = tf.nn.avg_pool1d(values[..., None], 25, 1, "SAME")[..., 0]
    return values


def _quantile(values: Tensor, share: float) -> Tensor:
    rank = tf.cast(share * tf.cast(tf.shape(values)[-1], tf.float32), tf.int32)
    return tf.raw_ops.NthElement(input=values, n=rank)[..., None]
