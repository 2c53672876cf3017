"""The network that measures a picture's noise."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from tfunroll.layers.levels import BAND_SHARES, BANDS
from tfunroll.models.card import Card
from tfunroll.noise.survey import KNOTS, POWERS, RESOLUTION, Survey
from tfunroll.types import Tensor

TASK = "noise"
TRAINING_BLOCKS = 192
_TRAITS = 28
_CURVE = len(KNOTS) + 1
"""A factor at each knot, and the slope that photon noise gives."""
_SHAPE = BANDS**2 + _CURVE
_HEADS = 4
_SHARES = BAND_SHARES.ravel()


class Verdicts(NamedTuple):
    """What else is read from a picture. The first five are logits."""

    compression: Tensor
    """The share of the noise that is the error of lossy coding."""
    white: Tensor
    """That the noise was white and uniform until it was clipped."""
    unrelated: Tensor
    """That three channels show different things, as stains do and colours do not."""
    hot: Tensor
    dead: Tensor
    """That bright spikes, and dark ones, are defects."""
    unclipped: Tensor
    """The logarithm of white noise's power before clipping, over that measured."""
    bias: Tensor
    """The logarithm of the squared bias, from clipping or rectifying, over the noise's power."""
    doubt: Tensor
    """The logarithm of how far the logarithm of the noise's power may be off."""
    misfit: Tensor
    """The logarithm of how badly the curve describes the noise from place to place."""


class Reading(NamedTuple):
    spectrum: Tensor
    """(batch, channels, BANDS²): the logarithm of the power, in squares of the range."""
    curve: Tensor
    """(batch, channels, knots): the variance over its mean."""
    bends: Tensor
    """(batch, channels, knots − 1): where the curve's logarithm leaves that of a straight line."""
    verdicts: Verdicts


@keras.saving.register_keras_serializable(package="tfunroll")
class NoiseEstimator(keras.Model):
    """Robust regression, unrolled: a spectrum and a curve are fitted to the blocks of a `Survey`.

    Each round sees every block's power over what the current fit predicts, decides how much of it
    to believe, and moves the fit by the weighted means and a learned correction. It takes any
    number of blocks, in grey or in colour.
    """

    def __init__(self, width: int = 80, rounds: int = 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width = width
        self.card: Card | None = None
        self.folder: Path | None = None
        self.lift = _Dense(len(KNOTS) + _TRAITS, width)
        self.rounds = [_Round(width) for _ in range(rounds)]
        self.judge = _Dense(2 * width, len(Verdicts._fields), gain=0.1)
        self.built = True

    def call(self, inputs: dict[str, Tensor]) -> Reading:
        """`inputs` are a batch of a survey's fields, and the `count` of its distinct blocks."""
        seen = Survey(*(inputs[name] for name in Survey._fields))
        features = self.lift(ops.concatenate([2 * ops.sqrt(seen.brightness), seen.traits], -1))
        scarcity = ops.relu(ops.log(TRAINING_BLOCKS / ops.cast(inputs["count"], "float32")))
        summary = ops.pad(scarcity[:, None], [(0, 0), (0, 2 * self.width - 1)])

        # The start is the geometric mean of the blocks that are not blank.
        bands = seen.powers[..., : BANDS**2]
        lively = ops.sigmoid(ops.max(bands, -1, keepdims=True) - math.log(RESOLUTION) - 3)
        spectrum = ops.sum(lively * bands, axis=1) / ops.sum(lively, axis=1)
        shape = ops.concatenate([spectrum, ops.zeros_like(spectrum[..., :_CURVE])], axis=-1)
        for each in self.rounds:
            shape, features, summary = each(seen, shape, features, summary)
        verdicts = Verdicts(*ops.unstack(3 * self.judge(_normalised(summary)), axis=-1))
        bends = ops.diff(shape[..., BANDS**2 : -1], axis=-1)
        return Reading(shape[..., : BANDS**2], _curve(shape, seen.brightness), bends, verdicts)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "width": self.width, "rounds": len(self.rounds)}


class _Round(keras.layers.Layer):
    def __init__(self, width: int) -> None:
        super().__init__(name="round")
        self.read = _Dense(3 * POWERS, width, gain=0.7)
        self.tell = _Dense(2 * width, width, gain=0.3)
        self.mix = _Dense(width, width)
        self.weigh = _Dense(width, _HEADS + 3 * (BANDS + 2), gain=0.3)
        self.gather = _Dense(_HEADS * width + len(KNOTS) + 3 * (2 * _SHAPE), 2 * width)
        self.think = _Dense(2 * width, 2 * width)
        self.correct = _Dense(2 * width, 3 * (_SHAPE + 3), gain=0.05)
        self.built = True

    def call(
        self, seen: Survey, shape: Tensor, features: Tensor, summary: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        channels, spectrum = shape.shape[1], shape[..., : BANDS**2]
        curve = _curve(shape, seen.brightness)
        total = ops.logsumexp(spectrum + np.log(_SHARES), axis=-1, keepdims=True)
        expected = ops.concatenate([spectrum, ops.repeat(total, POWERS - BANDS**2, -1)], axis=-1)
        local = ops.log(ops.einsum("bnk,bck->bnc", seen.brightness, curve) + 1e-8)
        excess = ops.stop_gradient(seen.powers - expected[:, None] - local[..., None])
        soft = excess * ops.rsqrt(1 + ops.square(excess / 5))
        features += self.read(_merged(soft / 2)) + self.tell(_normalised(summary))[:, None]
        features += self.mix(ops.relu(features))
        hidden = _normalised(features)

        heads, rest = ops.split(
            self.weigh(hidden, outputs=_HEADS + channels * (BANDS + 2)), [_HEADS], -1
        )
        rest = _by_channel(rest, channels)
        pooled = ops.einsum("bnh,bnw->bhw", ops.softmax(2 * heads, axis=1), ops.relu(hidden))
        # Blocks are weighed ring by ring: an edge spoils the low frequencies and not the high.
        weights = ops.softmax(2 * rest[..., :BANDS], axis=1) @ _RING_MEMBERS
        by_band = ops.log(ops.sum(weights * ops.exp(soft[..., : BANDS**2]), axis=1) + 1e-6)
        trust = ops.softmax(2 * rest[..., BANDS], axis=1)
        level = rest[..., -1] + ops.sum(soft[..., : BANDS**2] * _SHARES, axis=-1)
        mass, moment = (
            ops.einsum("bnk,bnc->bck", seen.brightness, x) for x in (trust, trust * level)
        )
        by_knot = (moment - mass * ops.sum(moment, -1, keepdims=True)) / (mass + 1e-3)

        state = [(spectrum - total) / 2, ops.log(curve) / 2, total / 5 + 1.5]
        facts = ops.concatenate([by_band, by_knot, ops.sum(moment, -1, keepdims=True), *state], -1)
        coverage = ops.log(ops.mean(seen.brightness, axis=1) + 1e-3) / 2 + 1.5
        evidence = ops.concatenate([_merged(pooled), coverage, _merged(facts)], axis=-1)
        summary += self.gather(evidence)
        summary += self.think(ops.relu(summary))
        moves = _by_channel(
            self.correct(_normalised(summary), outputs=channels * (_SHAPE + 3)), channels
        )
        change, overall, band_gate, knot_gate = ops.split(moves, _SHAPE + np.arange(3), -1)
        steps = [
            ops.sigmoid(1 + 4 * band_gate) * by_band + 4 * overall,
            ops.sigmoid(4 * knot_gate - 1) * by_knot,
            4 * change[..., -1:],
        ]
        return shape + change + ops.concatenate(steps, axis=-1), features, summary


_RING_MEMBERS = np.asarray(
    np.arange(BANDS)[:, None] == np.maximum.outer(np.arange(BANDS), np.arange(BANDS)).ravel(),
    np.float32,
)


class _Dense(keras.layers.Layer):
    """Grey pictures use the first of its inputs and outputs, which are those of luma."""

    def __init__(self, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__(name="dense")
        start = keras.initializers.VarianceScaling(gain**2)
        self.kernel = self.add_weight(name="kernel", shape=(inputs, outputs), initializer=start)
        self.bias = self.add_weight(name="bias", shape=(outputs,), initializer="zeros")
        self.built = True

    def call(self, values: Tensor, *, outputs: int | None = None) -> Tensor:
        return values @ self.kernel[: values.shape[-1], :outputs] + self.bias[:outputs]


def _curve(shape: Tensor, brightness: Tensor) -> Tensor:
    factors, slope = ops.clip(shape[..., BANDS**2 : -1], -20, 20), ops.minimum(shape[..., -1:], 16)
    curve = ops.exp(factors) * (1 + ops.exp(slope - 1) * KNOTS)
    return curve / ops.einsum("bck,bk->bc", curve, ops.mean(brightness, axis=1))[..., None]


def _normalised(values: Tensor) -> Tensor:
    return values * ops.rsqrt(ops.mean(ops.square(values), axis=-1, keepdims=True) + 1e-3)


def _merged(values: Tensor) -> Tensor:
    return ops.reshape(values, (*ops.shape(values)[:-2], values.shape[-2] * values.shape[-1]))


def _by_channel(values: Tensor, channels: int) -> Tensor:
    return ops.reshape(values, (*ops.shape(values)[:-1], channels, values.shape[-1] // channels))
