"""Scoring deblurring and upscaling on clean images, by the usual protocols."""

from collections.abc import Iterable, Iterator

import numpy as np

from tfunroll.errors import InputError
from tfunroll.evaluation.trials import Trial
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.operators import CircularBlur, Downsampling, OpenBlur, Operator
from tfunroll.planes import to_255
from tfunroll.restore.deblurring import Boundary, deblurring
from tfunroll.restore.upscaling import Method, upscale
from tfunroll.simulate.kernels import Kernel, as_kernel
from tfunroll.types import Array


def measure(operator: Operator, clean: Array, sigma: float, rng: np.random.Generator) -> Array:
    exact = np.asarray(operator.forward(clean[None]))[0]
    return exact + np.float32(sigma) * rng.standard_normal(exact.shape, np.float32)


def deblurring_trials(
    network: UnrolledNetwork,
    planes: Iterable[Array],
    kernel: Kernel,
    sigma: float,
    boundary: Boundary,
    seed: int = 0,
) -> Iterator[Trial]:
    """With an open boundary, only the window that the blur fills from within is measured."""
    weights, rng = as_kernel(kernel), np.random.default_rng(seed)
    operator = CircularBlur(weights) if boundary == "circular" else OpenBlur(weights)
    solver = deblurring(network, weights, boundary).solver
    for plane in planes:
        clean = to_255(plane).astype(np.float32)
        if boundary == "open" and np.any(np.less(clean.shape[:2], weights.shape)):
            raise InputError(f"an image of {clean.shape[:2]} is smaller than the kernel")
        blurred = measure(operator, clean, sigma, rng)
        restored = solver(blurred, sigma)(blurred)[0]
        yield Trial.scored(operator.visible(clean[None])[0], blurred, restored)


def upscaling_trials(
    network: UnrolledNetwork,
    planes: Iterable[Array],
    factor: int,
    sigma: float,
    downsampling: Method,
    seed: int = 0,
) -> Iterator[Trial]:
    """Sides are cropped to a multiple of the factor, and a border that wide is not scored."""
    operator, rng = Downsampling(factor, downsampling == "box"), np.random.default_rng(seed)
    for plane in planes:
        height, width = (side - side % factor for side in plane.shape[:2])
        if min(height, width) <= 2 * factor:
            raise InputError(f"an image of {plane.shape[:2]} is too small to score at x{factor}")
        clean = to_255(plane)[:height, :width].astype(np.float32)
        small = measure(operator, clean, sigma, rng)
        restored = upscale(small, factor, network, sigma=sigma, downsampling=downsampling).image
        interpolated = np.asarray(Downsampling(factor).start(small[None]))[0]
        inner = np.s_[factor:-factor, factor:-factor]
        yield Trial.scored(clean[inner], interpolated[inner], restored[inner])
