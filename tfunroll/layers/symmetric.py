"""The symmetric residual unit x ← x − Wᵀ relu(Wx), for which degrees of freedom have a theory.

M. Mardani, Q. Sun, V. Papyan, S. Vasanawala, J. Pauly and D. Donoho, "Degrees of Freedom Analysis
of Unrolled Neural Networks".
"""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import keras
from keras import ops

from tfunroll.errors import InputError


class SymmetricUnit(keras.layers.Layer):
    """A denoiser that starts at x = y and repeats, with one W and no biases,

        s = αy + (1 − α)x,    x = s − Wᵀ relu(Ws).

    `alpha` is the fixed weight of the consistency step; 0 leaves the step out. W starts with
    ‖W‖ ≤ 1, so an untrained unit is stable for any number of `iterations`.
    """

    axes: tuple[str, ...]

    def __init__(self, iterations: int = 1, alpha: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 0 <= alpha <= 1:
            raise InputError(f"alpha must be between 0 and 1, got {alpha}")
        self.iterations = _count("iterations", iterations)
        self.alpha = float(alpha)

    def analyse(self, x: Any) -> Any:
        """Wx, for a batch of tensors in the layer's compute type."""
        raise NotImplementedError

    def synthesise(self, z: Any) -> Any:
        """Wᵀz, the adjoint of `analyse`."""
        raise NotImplementedError

    def call(self, y: Any) -> Any:
        return self.unroll(y)[0]

    def unroll(self, y: Any) -> tuple[Any, Any]:
        """The output, and the masks Ws > 0 as booleans of shape (batch, iterations, *units)."""
        x = y = ops.cast(y, self.compute_dtype)
        self.ensure_built(y.shape)
        masks = []
        for _ in range(self.iterations):
            s = x + self.alpha * (y - x) if self.alpha else x
            z = self.analyse(s)
            masks.append(z > 0)
            x = s - self.synthesise(ops.relu(z))
        return x, ops.stack(masks, axis=1)

    def ensure_built(self, input_shape: Sequence[int | None]) -> None:
        """Create W on first use, and afterwards refuse inputs that it does not fit."""
        self._check_rank(input_shape)
        if not self.built:
            self.build(tuple(input_shape))
        expected, got = self.kernel.shape[-2], input_shape[-1]
        if got != expected:
            raise InputError(f"{self.name} was built for {expected} {self.axes[-1]}, got {got}")

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"iterations": self.iterations, "alpha": self.alpha}

    def _check_rank(self, shape: Sequence[int | None]) -> None:
        if len(shape) != len(self.axes) or not shape[-1]:
            raise InputError(f"expected shape ({', '.join(self.axes)}), got {tuple(shape)}")


@keras.saving.register_keras_serializable(package="tfunroll")
class SymmetricDense(SymmetricUnit):
    """The symmetric unit with a dense W of `units` rows. As in `Dense`, `kernel` holds Wᵀ."""

    axes = ("batch", "features")

    def __init__(self, units: int, iterations: int = 1, alpha: float = 0.0, **kwargs: Any) -> None:
        super().__init__(iterations, alpha, **kwargs)
        self.units = _count("units", units)

    def build(self, input_shape: Any) -> None:
        self._check_rank(input_shape)
        self.kernel = self.add_weight(
            name="kernel", shape=(input_shape[-1], self.units), initializer="orthogonal"
        )

    def analyse(self, x: Any) -> Any:
        return ops.matmul(x, ops.cast(self.kernel, self.compute_dtype))

    def synthesise(self, z: Any) -> Any:
        return ops.matmul(z, ops.transpose(ops.cast(self.kernel, self.compute_dtype)))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units}


@keras.saving.register_keras_serializable(package="tfunroll")
class SymmetricConv2D(SymmetricUnit):
    """The symmetric unit with W a stride-1 correlation that keeps the image's size.

    `padding` is "circular" or "zeros". `kernel` has the layout of `Conv2D`:
    (kernel_size, kernel_size, channels, filters).
    """

    axes = ("batch", "height", "width", "channels")

    def __init__(
        self,
        filters: int,
        kernel_size: int = 3,
        iterations: int = 1,
        alpha: float = 0.0,
        padding: str = "circular",
        **kwargs: Any,
    ) -> None:
        super().__init__(iterations, alpha, **kwargs)
        if padding not in ("circular", "zeros"):
            raise InputError(f"padding must be 'circular' or 'zeros', got {padding!r}")
        self.filters = _count("filters", filters)
        self.kernel_size = _count("kernel_size", kernel_size)
        self.padding = padding

    def build(self, input_shape: Any) -> None:
        self._check_rank(input_shape)
        k = self.kernel_size
        # Each pixel lies in k² windows, so this gain keeps ‖W‖ ≤ 1.
        self.kernel = self.add_weight(
            name="kernel",
            shape=(k, k, input_shape[-1], self.filters),
            initializer=keras.initializers.Orthogonal(gain=1 / k),
        )

    def analyse(self, x: Any) -> Any:
        return self._correlate(x, self.kernel, before=(self.kernel_size - 1) // 2)

    def synthesise(self, z: Any) -> Any:
        # Mirroring an even kernel moves its centre by one pixel.
        mirrored = ops.swapaxes(ops.flip(self.kernel, axis=(0, 1)), 2, 3)
        return self._correlate(z, mirrored, before=self.kernel_size // 2)

    def get_config(self) -> dict[str, Any]:
        own = {"filters": self.filters, "kernel_size": self.kernel_size, "padding": self.padding}
        return super().get_config() | own

    def _correlate(self, x: Any, kernel: Any, before: int) -> Any:
        after = self.kernel_size - 1 - before
        if self.padding == "zeros":
            x = ops.pad(x, [(0, 0), (before, after), (before, after), (0, 0)])
        else:
            # Modular indices, unlike slices, also wrap an image smaller than the kernel.
            for axis in (1, 2):
                side = ops.shape(x)[axis]
                x = ops.take(x, ops.arange(-before, side + after, dtype="int32") % side, axis=axis)
        return ops.conv(x, ops.cast(kernel, self.compute_dtype), data_format="channels_last")


def _count(name: str, value: int) -> int:
    if not isinstance(value, Integral) or value < 1:
        raise InputError(f"{name} must be a positive integer, got {value!r}")
    return int(value)
