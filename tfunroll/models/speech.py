"""The decoder of compressed speech."""

import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from tfunroll.errors import InputError
from tfunroll.layers.admm import AdmmDad, Factors
from tfunroll.layers.gabor_admm import GaborAdmm
from tfunroll.layers.ista import Ista
from tfunroll.models.card import Card
from tfunroll.models.speech_presets import SpeechArchitecture
from tfunroll.operators.dense import Dense
from tfunroll.runtime import THREADS, check_not_forked
from tfunroll.types import Array, Tensor

BATCH = 64
"""Frames decoded at once: enough for quick matrix products, and few enough to stay in the cache."""
CONTEXT = 2
"""How many frames on either side can change a frame noticeably."""
LARGEST = 1e30


@keras.saving.register_keras_serializable(package="tfunroll")
class SpeechDecoder(keras.Model):
    """A measurement matrix A, and an unrolled network that recovers frames x from y = Ax.

    Inputs are (count, ·) for independent frames, or (recordings, frames, ·) for consecutive ones.
    """

    def __init__(self, architecture: SpeechArchitecture | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.architecture = design = architecture or SpeechArchitecture()
        self.card: Card | None = None
        self.folder: Path | None = None
        self.matrix = self.add_weight(
            name="matrix",
            shape=(design.measurements, design.frame_length),
            initializer=keras.initializers.RandomNormal(stddev=design.measurements**-0.5),
            trainable=False,
        )
        self.solver = _solver(design)
        self.solver.build()
        self.built = True
        self._frozen = _Frozen()

    def factorise(self) -> Factors:
        return self.solver.factorise(self.matrix)

    def call(self, measurements: Tensor) -> Tensor:
        """For training, so the factorisation is repeated. `recover` keeps it."""
        flat = ops.reshape(measurements, (-1, self.architecture.measurements))
        shape = ops.shape(measurements)[:-1]
        frames = self.decode(flat, continuations(shape), self.factorise())
        return ops.reshape(frames, (*shape, self.architecture.frame_length))

    def decode(
        self, measurements: Tensor, joined: Tensor, factors: Factors, layers: int | None = None
    ) -> Tensor:
        """From (count, m) to (count, n). `joined` is 1 where a frame continues the one before."""
        if isinstance(self.solver, GaborAdmm):
            return self.solver(measurements, factors, joined, layers=layers)
        frames, radius = self.solver(measurements, factors), self.architecture.radius
        if radius is None:
            return frames
        energies = ops.sum(ops.square(frames), axis=-1, keepdims=True)
        return frames * radius * ops.rsqrt(ops.maximum(energies, radius**2))

    def measure(self, frames: Array) -> Array:
        """y = Ax, without noise. Frames have the model's rate, and any units."""
        check_not_forked()
        frames = _checked(frames, self.architecture.frame_length, "frames")
        measurements = Dense(self.matrix).forward(frames.reshape(-1, frames.shape[-1]))
        return ops.convert_to_numpy(measurements).reshape(
            *frames.shape[:-1], self.architecture.measurements
        )

    def recover(self, measurements: Array, layers: int | None = None) -> Array:
        """The frames behind (count, m) or (recordings, frames, m) measurements.

        Fewer `layers` than the model has are quicker, and less accurate.
        """
        check_not_forked()
        layers = self._depth(layers)
        measurements = _checked(measurements, self.architecture.measurements, "measurements")
        flat = measurements.reshape(-1, measurements.shape[-1])
        joined = ops.convert_to_numpy(continuations(measurements.shape[:-1]))
        decode, margin = self._frozen.of(self, layers), CONTEXT * joined.any()
        frames = np.empty((len(flat), self.architecture.frame_length), np.float32)

        def fill(start: int) -> None:
            lead = min(start, margin)
            window = slice(start - lead, start + BATCH + margin)
            decoded = ops.convert_to_numpy(decode(flat[window], joined[window]))
            frames[start : start + BATCH] = decoded[lead : lead + BATCH]

        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(fill, range(0, len(flat), BATCH)))
        if not np.isfinite(frames).all():
            raise InputError("the result is not finite: the model is damaged")
        return frames.reshape(*measurements.shape[:-1], frames.shape[-1])

    def _depth(self, layers: int | None) -> int:
        most = self.architecture.layers
        if layers is None:
            return most
        if isinstance(layers, bool) or not isinstance(layers, Integral) or not 1 <= layers <= most:
            raise InputError(f"layers must be a whole number from 1 to {most}, not {layers!r}")
        if layers < most and not isinstance(self.solver, GaborAdmm):
            raise InputError("only the Gabor decoder can stop before its last layer")
        return int(layers)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "architecture": asdict(self.architecture)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(SpeechArchitecture(**config["architecture"]), name=config["name"])


def continuations(shape: tuple[Tensor, ...]) -> Tensor:
    """`joined` for frames that are laid out as (count,) or as (recordings, frames)."""
    recordings, frames = (*shape, 1)[:2]
    return ops.tile(ops.cast(ops.arange(frames) > 0, "float32"), [recordings])


class _Frozen:
    """A graph of `decode` for each depth, with factors that are kept until the weights change."""

    def __init__(self) -> None:
        self.graphs: dict[int, Callable[..., Tensor]] = {}
        self.checksums: list[int] = []

    def of(self, decoder: SpeechDecoder, layers: int) -> Callable[[Array, Array], Tensor]:
        checksums = [zlib.crc32(np.ravel(weight).data) for weight in decoder.get_weights()]
        if checksums != self.checksums:
            self.factors, self.checksums = decoder.factorise(), checksums
        if layers not in self.graphs:
            self.graphs[layers] = self._traced(decoder, layers)
        graph = self.graphs[layers]
        return lambda *inputs: graph(*map(ops.convert_to_tensor, inputs), self.factors)

    def _traced(self, decoder: SpeechDecoder, layers: int) -> Callable[..., Tensor]:
        def decode(measurements: Tensor, joined: Tensor, factors: Factors) -> Tensor:
            return decoder.decode(measurements, joined, factors, layers)

        if keras.backend.backend() != "tensorflow":
            return decode
        import tensorflow as tf

        factors = tf.nest.map_structure(tf.TensorSpec.from_tensor, self.factors)
        width = decoder.architecture.measurements
        signature = [tf.TensorSpec((None, width)), tf.TensorSpec((None,)), factors]
        return tf.function(decode, autograph=False).get_concrete_function(*signature)


def _solver(design: SpeechArchitecture) -> AdmmDad | Ista | GaborAdmm:
    given = {"threshold": design.threshold, "redundancy": design.redundancy, "width": design.width}
    layer = {"gabor": GaborAdmm, "dad": AdmmDad, "ista": Ista}[design.decoder]
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    return layer(frame_length=design.frame_length, layers=design.layers, **options)


def _checked(values: Array, width: int, name: str) -> Array:
    values = np.asarray(values)
    if values.ndim not in (2, 3) or values.shape[-1] != width or values.dtype.kind not in "iuf":
        raise InputError(
            f"expected real {name} of shape (count, {width}) or (recordings, frames, {width}), "
            f"not {values.dtype} of shape {values.shape}"
        )
    if not -LARGEST < float(values.min(initial=0)) <= float(values.max(initial=0)) < LARGEST:
        raise InputError(f"the {name} have values that are NaN or beyond {LARGEST:g}")
    return values.astype(np.float32, copy=False)
