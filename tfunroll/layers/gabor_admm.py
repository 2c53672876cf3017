"""The decoding layer of the fast speech preset."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from tfunroll.layers.admm import Factors
from tfunroll.layers.spectral_shrinkage import CELL_SAMPLES, SpectralShrinkage
from tfunroll.operators.dense import Dense, inverse_of
from tfunroll.types import Tensor

LEAST_MARGIN = 96
FAINTEST_NOISE = 1e-3
"""Relative to the frame. Below it, bfloat16's rounding would pass for signal."""
LOUDEST_MARGIN = 8.0
TOLERATED_NOISE = 1.5
"""A neighbour with this many times the noise of a frame is half trusted."""


@keras.saving.register_keras_serializable(package="tfunroll")
class GaborAdmm(keras.layers.Layer):
    """Relaxed ADMM for Ax = y, with a Gabor frame Φ and a learned shrinkage for the soft threshold.

    Φ is tight, so the dual u is kept as a signal. With s = x + u, each layer computes

        u = Φᵀ(g ⊙ Φs),  w = s − (1 + β)u,  s = w + κA⁺(y − Aw).

    β = 1 and κ = 2 is Peaceman-Rachford splitting, of which plain ADMM takes half steps. Here they
    are learned, from the values that leave white noise in s: β = (1 − ḡ)/ḡ for the mean ḡ of g, and
    κ = n/m. The last layer projects s − u onto Ax = y.

    Each frame is scaled by its own ‖y‖, and has margins that the shrinkage extrapolates into, or
    that its neighbours fill. `autocorrelation` is the speech's, for the LMMSE start.
    """

    def __init__(
        self, frame_length: int = 800, layers: int = 8, width: int = 32, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.frame_length = frame_length
        self.layers = layers
        self.width = width
        length = CELL_SAMPLES * math.ceil((frame_length + 2 * LEAST_MARGIN) / CELL_SAMPLES)
        self.before = (length - frame_length) // 2
        self.after = length - frame_length - self.before
        self.shrinkage = SpectralShrinkage(length, layers, width)

    def build(self, measurements_shape: Any = None) -> None:
        def per_layer(name: str, value: float) -> keras.Variable:
            return self.add_weight((self.layers,), keras.initializers.Constant(value), name=name)

        self.shrinkage.build()
        self.autocorrelation = self.add_weight(
            (self.frame_length,), "zeros", trainable=False, name="autocorrelation"
        )
        self.autocorrelation.assign(0.8 ** np.arange(self.frame_length))
        self.strength = per_layer("strength", 1.0)
        self.log_beta = per_layer("log_beta", 0.0)
        self.beta_power = per_layer("beta_power", 1.0)
        self.kappa = per_layer("kappa", 0.9)
        self.margin_gain = per_layer("margin_gain", 1.0)

    def factorise(self, matrix: Tensor) -> Factors:
        """A with orthonormal rows, what makes y match it, and the LMMSE estimate and its dual."""
        rows, identity = matrix.shape[0], ops.eye(matrix.shape[0])
        basis, triangle = ops.qr(ops.transpose(matrix))
        lags = ops.arange(self.frame_length)
        covariance = ops.take(self.autocorrelation, ops.abs(lags[:, None] - lags))
        seen = ops.matmul(ops.transpose(basis), covariance)
        precision = inverse_of(ops.matmul(seen, basis))
        dual = precision * self.frame_length / ops.trace(precision)
        return {
            "whitening": ops.solve_triangular(triangle, identity),
            "orthonormal": ops.transpose(basis),
            "start": ops.matmul(precision, seen) + ops.matmul(dual, ops.transpose(basis)),
            "start_noise": 0.8 * math.sqrt(rows / self.frame_length) * dual,
        }

    def call(
        self, measurements: Tensor, factors: Factors, joined: Tensor, layers: int | None = None
    ) -> Tensor:
        """From (count, m) to (count, n). `joined` is 1 where a frame continues the one before."""
        return self.unroll(measurements, factors, joined, [layers or self.layers])[0]

    def unroll(
        self, measurements: Tensor, factors: Factors, joined: Tensor, stops: Sequence[int]
    ) -> list[Tensor]:
        """The result of stopping after each of these numbers of layers, in rising order."""
        sensing = Dense(factors["orthonormal"])
        oversampling = self.frame_length / sensing.matrix.shape[0]
        measurements, scale = _normalised(measurements, factors["whitening"])
        margins = [(0, 0), (self.before, self.after)]
        signal = ops.pad(ops.matmul(measurements, factors["start"]), margins)
        level, memory = _rms(ops.matmul(measurements, factors["start_noise"])), None
        follows = ops.concatenate([ops.zeros(1), joined[1:]])[:, None]
        precedes = ops.roll(follows, -1, axis=0)

        results = []
        for layer in range(max(stops)):
            level = level + FAINTEST_NOISE
            noise, share, memory = self.shrinkage(signal / level, memory, iteration=layer)
            dual = noise * (level * self.strength[layer])
            left, frames, right = self._split(signal - dual)
            if layer + 1 in stops:
                projected = frames + sensing.adjoint(measurements - sensing.forward(frames))
                results.append(scale * projected)
            if layer + 1 == max(stops):
                break
            gain, noisiness = self.margin_gain[layer], level * scale
            left = _margin(gain * left, frames[:, -self.before :], 1, follows, scale, noisiness)
            right = _margin(gain * right, frames[:, : self.after], -1, precedes, scale, noisiness)
            reflected = frames - self._beta(share, layer) * self._split(dual)[1]
            residual = measurements - sensing.forward(reflected)
            frames = reflected + sensing.adjoint(residual * (oversampling * self.kappa[layer]))
            signal = ops.concatenate([left, frames, right], axis=1)
            level = _rms(residual) * math.sqrt(oversampling - 1)
        return results

    def _split(self, signal: Tensor) -> list[Tensor]:
        return ops.split(signal, [self.before, self.before + self.frame_length], axis=1)

    def _beta(self, share: Tensor, layer: int) -> Tensor:
        share = ops.clip(share, 0.3, 0.99)
        return ops.exp(self.log_beta[layer] + self.beta_power[layer] * ops.log(1 / share - 1))

    def get_config(self) -> dict[str, Any]:
        names = ("frame_length", "layers", "width")
        return super().get_config() | {name: getattr(self, name) for name in names}


def _margin(
    own: Tensor, edges: Tensor, shift: int, adjacent: Tensor, scale: Tensor, noisiness: Tensor
) -> Tensor:
    """A frame's own extrapolation, or its neighbour's edge as far as that is no noisier."""
    theirs = ops.roll(edges * scale, shift, axis=0) / _nonzero(scale)
    excess = ops.roll(noisiness, shift, axis=0) / _nonzero(noisiness) / TOLERATED_NOISE
    trust = ops.stop_gradient(adjacent / (1 + ops.square(excess)))
    return own + trust * (ops.clip(theirs, -LOUDEST_MARGIN, LOUDEST_MARGIN) - own)


def _normalised(measurements: Tensor, whitening: Tensor) -> tuple[Tensor, Tensor]:
    """Whitened measurements with an RMS of 1, and their scale, which is 0 for silence."""
    whitened = ops.matmul(measurements, whitening)
    # Squares would leave float32's range before the values do.
    peak = ops.max(ops.abs(whitened), axis=1, keepdims=True)
    scale = peak * _rms(whitened / _nonzero(peak))
    return whitened / _nonzero(scale), scale


def _rms(values: Tensor) -> Tensor:
    return ops.sqrt(ops.mean(ops.square(values), axis=1, keepdims=True) + 1e-12)


def _nonzero(scale: Tensor) -> Tensor:
    return ops.where(scale > 0, scale, 1.0)
