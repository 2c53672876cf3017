"""From an encoding and its samples to an image for each set of maps: by a network, or without."""

import functools
import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfunroll.errors import InputError
from tfunroll.io.mri import to_kspace
from tfunroll.models.filling import estimate_one, estimate_sets
from tfunroll.models.folder import Network
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.restore.mri.encoding import Encoding, least_squares
from tfunroll.restore.mri.samplings import Cartesian
from tfunroll.restore.mri.sensitivities import interpolated
from tfunroll.restore.mri.slices import as_channels, as_complex, resized
from tfunroll.restore.runner import local, run
from tfunroll.types import Array, Tensor

Solver = Callable[[Encoding, Array], Array]

IMAGES = tf.TensorSpec((None, None, None, 2))
GRID = tf.TensorSpec((None, None))
MAPS = tf.TensorSpec((None, None, None, None, 2))

CLASSICAL_ITERATIONS = 30
CENTRE = 12, 12


def by_network(network: Network, encoding: Encoding, samples: Array) -> Array:
    encoding, samples = encoding.compressed(samples)
    sampling, maps = encoding.sampling, encoding.maps
    if maps is None and isinstance(sampling, Cartesian) and (own := local(network)):
        kspace = as_channels(sampling.placed(samples))
        images = compiled_one(own)(kspace, sampling.mask.astype(np.float32))
    else:
        inputs = {
            "gridded": as_channels(encoding.gridded(samples)),
            "response": sampling.response,
            "maps": as_channels(np.ones((1, 1, *sampling.shape)) if maps is None else maps),
        }
        (images,) = run(network, compiled_sets, ["image"], **inputs)
    if not np.isfinite(images).all():
        raise InputError("the result is not finite: the model is damaged")
    return as_complex(images)


@functools.lru_cache(maxsize=4)
def compiled_one(network: UnrolledNetwork) -> Callable[..., Tensor]:
    """Traced once for all sizes."""
    return tf.function(lambda *x: estimate_one(network, *x), [IMAGES, GRID], autograph=False)


@functools.lru_cache(maxsize=4)
def compiled_sets(network: UnrolledNetwork) -> Callable[..., Tensor]:
    return tf.function(lambda *x: estimate_sets(network, *x), [IMAGES, GRID, MAPS], autograph=False)


def with_centre(solver: Solver, outline: Array | None, encoding: Encoding, samples: Array) -> Array:
    """`solver`, once SENSE at low resolution has filled the holes in the middle of k-space.

    Without a centre the first estimate is all fold-over, which a few iterations cannot undo.
    `outline` is the calibration scan's magnitude, and says where signal is to be expected.
    """
    sampling = encoding.sampling
    if (
        outline is None
        or not isinstance(sampling, Cartesian)
        or resized(sampling.mask, CENTRE).all()
    ):
        return solver(encoding, samples)
    small, inside = encoding.centre(np.minimum(outline.shape, sampling.shape).tolist())
    expected = np.sqrt(np.abs(interpolated(outline / outline.max(), small.sampling.shape)))
    images = expected * least_squares(
        lambda x: expected * small.normal(expected * x) + 1e-4 * x,
        expected * small.gridded(samples[:, inside]),
        40,
    )
    guessed = resized(to_kspace(small.spread(images)), sampling.shape)
    mask = sampling.mask | resized(np.ones(CENTRE, bool), sampling.shape)
    kspace = np.where(sampling.mask, sampling.placed(samples), guessed)
    return solver(Encoding(Cartesian(mask), encoding.maps), kspace[:, mask])


def classical(sigma: float, encoding: Encoding, samples: Array) -> Array:
    """ℓ₁-wavelet SENSE by FISTA (Beck and Teboulle 2009), for white noise of `sigma`."""
    encoding, samples = encoding.compressed(samples)
    image = ahead = gridded = encoding.gridded(samples)
    peak = float(np.abs(gridded).max())
    last = max(0.15 * sigma * encoding.sampling.noise_gain, 3e-4 * peak, 1e-30)
    # A threshold that falls from far above reaches the answer in a fraction of the iterations.
    thresholds = np.geomspace(max(0.01 * peak, last), last, CLASSICAL_ITERATIONS)
    pace = 1.0
    for threshold in thresholds.tolist():
        step = (gridded - encoding.normal(ahead)) / encoding.sampling.gain
        previous, image = image, _shrunk(ahead + step, threshold)
        before, pace = pace, (1 + math.sqrt(1 + 4 * pace**2)) / 2
        ahead = image + (before - 1) / pace * (image - previous)
    return image


def _shrunk(images: Array, threshold: float) -> Array:
    """With the details of the undecimated Haar transform soft-thresholded."""

    def split(values: Array, axis: int) -> list[Array]:
        shifted = np.roll(values, 1, axis)
        return [values + shifted, values - shifted]

    def merged(low: Array, high: Array, axis: int) -> Array:
        return low + high + np.roll(low - high, -1, axis)

    details = [band for half in split(images, -2) for band in split(half, -1)][1:]
    limit = 2 * threshold
    removed = [band * (limit / np.maximum(np.abs(band), limit)) for band in details]
    low, high = merged(np.zeros_like(images), removed[0], -1), merged(removed[1], removed[2], -1)
    return images - merged(low, high, -2) * (1 / 16)
