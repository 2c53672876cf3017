"""A learned, overcomplete transform whose coefficients are shrunk."""

from typing import Any

import keras
import numpy as np
from keras import ops

from tfunroll.layers.convolution import MatrixConvolution
from tfunroll.layers.levels import filter_variances
from tfunroll.types import Array, Shape, Tensor


class FilterBank(keras.layers.Layer):
    """Strided zero-mean filters A over one channel, and the share g of each response that is noise.

    The noise is Aᵀ(g ⊙ Ax), averaged over overlapping windows. A starts as the lowest frequencies
    of the DCT and g as a Wiener-like function of energy, so an untrained bank already denoises.
    A stays in float32: bfloat16 would round bright pixels by as much as their noise. Responses can
    be rounded, as only the small ones are removed.
    """

    def __init__(
        self, size: int, stride: int, filters: int, width: int, policy: str, **kwargs: Any
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self.size = size
        self.stride = stride
        self.filters = filters
        self.margin = (size - stride) // 2
        self.encode = MatrixConvolution(width, 1, gain=0.6, use_bias=True, dtype=policy)
        self.decode = MatrixConvolution(filters, 1, gain=0.2, use_bias=True, dtype=policy)

    def build(self, plane_shape: Shape) -> None:
        self.transform = self.add_weight(
            name="transform",
            shape=(self.size, self.size, 1, self.filters),
            initializer="zeros",
        )
        self.transform.assign(_lowest_cosines(self.size, self.filters))
        self.slope = self.add_weight(
            name="slope", shape=(self.filters,), initializer=keras.initializers.Constant(-0.5)
        )
        self.encode.build((None, None, None, self.filters))
        self.decode.build((None, None, None, self.encode.filters))
        # A complete bank starts by removing most of the noise, and a partial one adds little.
        complete = self.filters == self.size**2
        self.decode.bias.assign(np.full(self.filters, 1.0 if complete else -1.0))

    def call(
        self, plane: Tensor, precision: Tensor = None, spectrum: Tensor = None
    ) -> tuple[Tensor, Tensor]:
        """The responses to a plane with its margins, and their log energies.

        Energies are in units of the noise. That is white with σ = 1, unless it has a `spectrum`,
        and a `precision`, 1/σ, around each window.
        """
        phases, hidden = ops.space_to_depth(plane, self.stride), self.encode.compute_dtype
        responses = ratios = ops.cast(ops.conv(phases, self._polyphase(self.transform)), hidden)
        if spectrum is not None:
            filters = _centred(ops.stop_gradient(self.transform))[:, :, 0]
            by_filter = ops.rsqrt(filter_variances(filters, spectrum))[:, None, None]
            ratios = ratios * ops.cast(by_filter, hidden) * ops.cast(precision, hidden)
        return responses, ops.log(1 + ops.square(ratios))

    def noise(self, analysis: tuple[Tensor, Tensor], features: Tensor) -> Tensor:
        """The noise in the plane, given features that have seen its surroundings."""
        responses, energies = analysis
        return self.synthesise(self.share(energies, features) * responses, self.transform)

    def share(self, energies: Tensor, features: Tensor) -> Tensor:
        # A diagonal convolution is quicker than a product that broadcasts.
        slopes = ops.cast(ops.diag(self.slope), energies.dtype)[None, None]
        logits = self.decode(features) + ops.conv(energies, slopes)
        return ops.cast(ops.sigmoid(ops.cast(logits, "float32")), energies.dtype)

    def synthesise(self, coefficients: Tensor, filters: Tensor) -> Tensor:
        kernel = ops.cast(self._polyphase(filters), coefficients.dtype)
        phases = ops.cast(ops.conv_transpose(coefficients, kernel), self.compute_dtype)
        return ops.depth_to_space(phases, self.stride)

    def averaged(self, planes: list[Tensor]) -> Tensor:
        """An image, from the sums over windows that banks of this size have synthesised."""
        inner = slice(self.margin, -self.margin)
        summed = ops.concatenate(planes, axis=-1)[:, inner, inner]
        _, height, width, _ = ops.shape(summed)
        return summed * (1 / (self._windows(height)[:, None, None] * self._windows(width)[:, None]))

    def _polyphase(self, filters: Tensor) -> Tensor:
        """The filters in polyphase form: oneDNN is very slow on wide kernels over one channel."""
        taps = self.size // self.stride
        split = ops.reshape(_centred(filters), (taps, self.stride, taps, self.stride, self.filters))
        return ops.reshape(ops.transpose(split, (0, 2, 1, 3, 4)), (taps, taps, -1, self.filters))

    def _windows(self, length: Tensor) -> Tensor:
        """How many windows cover each pixel along one side."""
        position = ops.arange(length, dtype="int32") + self.margin
        last = ops.minimum(position // self.stride, length // self.stride - 1)
        first = ops.maximum((position - self.size) // self.stride + 1, 0)
        return ops.cast(last - first + 1, self.compute_dtype)


def mirror(images: Tensor, rows: tuple[Tensor, Tensor], columns: tuple[Tensor, Tensor]) -> Tensor:
    """Pad by reflection. Unlike `ops.pad`, this takes margins wider than the image."""
    for axis, (before, after) in ((1, rows), (2, columns)):
        length = ops.shape(images)[axis]
        period = ops.maximum(2 * length - 2, 1)
        spans = (-before, 0), (length, length + after)
        phases = (ops.mod(ops.arange(*span, dtype="int32"), period) for span in spans)
        # Gathering only the margins is several times quicker than gathering everything.
        first, last = [ops.take(images, ops.minimum(x, period - x), axis=axis) for x in phases]
        images = ops.concatenate([first, images, last], axis=axis)
    return images


def _centred(filters: Tensor) -> Tensor:
    return filters - ops.mean(filters, axis=(0, 1), keepdims=True)


def _lowest_cosines(size: int, count: int) -> Array:
    """Orthonormal DCT filters by rising frequency, without the constant one."""
    index = np.arange(size)
    cosines = np.cos(np.pi * np.outer(index + 0.5, index) / size)
    cosines /= np.linalg.norm(cosines, axis=0)
    filters = np.einsum("iu,jv->ijuv", cosines, cosines).reshape(size, size, 1, -1)
    order = np.argsort(np.add.outer(index**2, index**2), axis=None, kind="stable")
    # A count of size² keeps the channels a multiple of the vector width; it repeats one filter.
    return filters[..., np.resize(order[1:], count)]


class Guide(keras.layers.Layer):
    """Uses the responses to what the consistency step changed. It starts with no effect.

    Inverting Φ colours the noise, and those responses show its colour in each place, whatever Φ
    is. A gate adds or takes back part of the change. And filters of its own put the image together
    again, since shrinking alone would never add the detail that Φ removed.
    """

    def __init__(self, size: int, filters: int, width: int, policy: str, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.size = size
        self.encode = MatrixConvolution(width, 1, gain=1e-3, dtype=policy)
        self.gate = MatrixConvolution(filters, 1, gain=1e-3, use_bias=True, dtype=policy)

    def build(self, responses_shape: Shape) -> None:
        self.refinement = self.add_weight(
            name="refinement",
            shape=(self.size, self.size, 1, self.gate.filters),
            initializer="zeros",
        )
        self.encode.build(responses_shape)
        self.gate.build((None, None, None, self.encode.filters))

    def call(self, responses: Tensor, features: Tensor) -> Tensor:
        """The part of the change that is noise, as coefficients."""
        return ops.cast(self.gate(features), responses.dtype) * responses / 4
