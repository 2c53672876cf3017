"""The learned shrinkage of the fast speech decoder."""

from typing import Any

import keras
from keras import ops

from tfunroll.layers.convolution import MatrixConvolution
from tfunroll.layers.gabor import OVERLAP, GaborFrame
from tfunroll.layers.precision import hidden_policy
from tfunroll.types import Tensor

WINDOWS = (512, 256)
"""Iterations take turns with these: one resolves harmonics, and the other their changes."""
CELL_SAMPLES = max(WINDOWS) // OVERLAP
BANDS = 16
CELL_BINS = max(WINDOWS) // 2 // BANDS
"""The network's grid has cells of 128 samples by a band, and any window has 16 bins in each."""


class SpectralShrinkage(keras.layers.Layer):
    """Φᵀ(g ⊙ Φs): the noise in signals s of `length` samples, whose noise has unit variance.

    A network reads the log energies of the Gabor coefficients Φs, and its own features from the
    iteration before, and predicts the share g of each that is noise. Its convolutions see the
    neighbourhood, and a dense bottleneck sees the whole spectrum, where harmonics lie far apart.
    Iterations share the kernels, and have biases of their own.
    """

    def __init__(self, length: int, iterations: int, width: int) -> None:
        super().__init__(dtype=hidden_policy())
        self.iterations = iterations
        self.width = width
        self.grid = length // CELL_SAMPLES, BANDS
        self.frames = [GaborFrame(window, length) for window in WINDOWS]
        policy = self.dtype_policy
        self.inner = MatrixConvolution(width, 3, gain=1.4, dtype=policy)
        self.outer = MatrixConvolution(width, 3, gain=0.3, dtype=policy)

    def build(self, signals_shape: Any = None) -> None:
        width, spectrum, neck = self.width, BANDS * self.width, 2 * self.width
        self.inner.build((None, None, None, width))
        self.outer.build((None, None, None, width))
        self.readers = [self._kernel(f"reader_{at}", CELL_BINS, width, 0.5) for at in WINDOWS]
        self.writers = [self._kernel(f"writer_{at}", width, CELL_BINS, 0.2) for at in WINDOWS]
        self.narrow = self._kernel("narrow", spectrum, neck, 1.0)
        self.widen = self._kernel("widen", neck, spectrum, 0.2)
        self.places = self.add_weight((*self.grid, width), "zeros", name="places")
        self.retention = self._per_iteration("retention", width, 0.5)
        self.inner_bias = self._per_iteration("inner_bias", width, 0.0)
        self.neck_bias = self._per_iteration("neck_bias", neck, 0.0)
        self.offset = self._per_iteration("offset", CELL_BINS, 1.0)
        self.slope = self._per_iteration("slope", CELL_BINS, 1.0)

    def call(
        self, signals: Tensor, memory: Tensor = None, iteration: int = 0
    ) -> tuple[Tensor, ...]:
        """The noise, the mean of g for each signal, and the features to pass on as `memory`."""
        turn = iteration % len(WINDOWS)
        frame = self.frames[turn]
        coefficients = frame.analyse(signals)
        # The noise alone gives these energies a mean of 1.
        energies = OVERLAP / 2 * ops.sum(ops.square(coefficients), axis=2)
        levels = self._to_cells(ops.log(energies + 0.3), frame)

        carried = self.places if memory is None else memory * self.retention[iteration]
        features = _dense(levels, self.readers[turn]) + carried
        features += self.outer(ops.relu(self.inner(features) + self.inner_bias[iteration]))
        spectra = ops.reshape(features, (-1, BANDS * self.width))
        neck = ops.relu(ops.matmul(spectra, self.narrow) + self.neck_bias[iteration])
        features += ops.reshape(ops.matmul(neck, self.widen), (-1, *self.grid, self.width))

        wiener = self.offset[iteration] - self.slope[iteration] * levels
        shares = ops.sigmoid(wiener + _dense(features, self.writers[turn]))
        noise = frame.synthesise(coefficients * self._from_cells(shares, frame))
        mean_share = ops.mean(ops.cast(shares, "float32"), axis=(1, 2, 3))
        return ops.cast(noise, "float32"), mean_share[:, None], features

    def _to_cells(self, values: Tensor, frame: GaborFrame) -> Tensor:
        steps = CELL_SAMPLES // frame.hop
        cells = ops.reshape(values, (-1, steps, BANDS, CELL_BINS // steps))
        return ops.reshape(ops.swapaxes(cells, 1, 2), (-1, *self.grid, CELL_BINS))

    def _from_cells(self, values: Tensor, frame: GaborFrame) -> Tensor:
        steps = CELL_SAMPLES // frame.hop
        cells = ops.reshape(values, (-1, BANDS, steps, CELL_BINS // steps))
        return ops.reshape(ops.swapaxes(cells, 1, 2), (-1, frame.steps, 1, frame.window // 2))

    def _kernel(self, name: str, inputs: int, outputs: int, gain: float) -> keras.Variable:
        initializer = keras.initializers.VarianceScaling(gain**2)
        return self.add_weight((inputs, outputs), initializer, name=name)

    def _per_iteration(self, name: str, size: int, value: float) -> keras.Variable:
        # Muon would take two axes for a kernel.
        initializer = keras.initializers.Constant(value)
        return self.add_weight((self.iterations, 1, size), initializer, name=name)


def _dense(cells: Tensor, kernel: Tensor) -> Tensor:
    """As one matrix product, which is quicker than a batch of them or a 1x1 convolution."""
    flat = ops.matmul(ops.reshape(cells, (-1, kernel.shape[0])), kernel)
    return ops.reshape(flat, (-1, *cells.shape[1:-1], kernel.shape[1]))
