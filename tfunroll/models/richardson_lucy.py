"""Accelerated Richardson–Lucy with open borders: the consistency step of 3-D deconvolution.

Nothing in it is learned, so it uses SciPy, whose 3-D transform is over twice as fast as Keras's.
"""

import itertools
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.ndimage

from tfunroll.types import Array

CHECKPOINTS = 1, 2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64, 90, 128
"""With momentum, each has come about twice as far as the one before."""
KEPT = -5, -3, -2, -1
"""The checkpoints that the network sees, counted from the last."""
PROBE = 0.2
"""The noise that is added, in deviations, to tell when the fit starts to follow noise."""


@dataclass(frozen=True)
class Detector:
    """Noise whose variance is `gain` times the light above `dark`, plus `read`."""

    gain: float
    read: float
    dark: float

    def variance(self, volume: Array) -> Array:
        light = np.maximum(scipy.ndimage.uniform_filter(volume - np.float32(self.dark), 3), 0)
        # Even where no photon was caught nearby, one might have been.
        return np.asarray(self.gain * (light + self.gain / 27) + self.read, np.float32)


class VolumeBlur:
    """Convolution on a grid whose corner is the recorded volume, and whose rest is unknown.

    The grid wraps around, so one unknown zone lies beyond both ends of each axis. With `wraps`
    there is none. The centre of the PSF is its entry at half of its shape, rounded down.
    """

    def __init__(self, psf: Array, shape: tuple[int, ...], wraps: bool = False) -> None:
        self.window = tuple(map(slice, shape))
        lengths = (int(n) for n in np.add(shape, _unknown_zone(psf)))
        self.grid = shape if wraps else tuple(scipy.fft.next_fast_len(n, True) for n in lengths)
        if not wraps:  # Light that goes farther than the grid is lost, and does not come round.
            psf = psf[
                tuple(
                    slice(max(k // 2 - n // 2, 0), k // 2 + (n + 1) // 2)
                    for k, n in zip(psf.shape, self.grid, strict=True)
                )
            ]
        places = [(np.arange(k) - k // 2) % n for k, n in zip(psf.shape, self.grid, strict=True)]
        centred = np.zeros(self.grid, np.float32)
        np.add.at(centred, np.ix_(*places), psf)
        self.response = scipy.fft.rfftn(centred)
        self._conjugate = self.response.conj()

    def forward(self, scene: Array) -> Array:
        return self._filtered(scene, self.response)[self.window]

    def adjoint(self, measurement: Array) -> Array:
        return self._filtered(measurement, self._conjugate)

    def passes(self) -> list[float]:
        """The RMS response to low and to high frequencies across planes, and within them."""
        power = np.square(np.abs(self.response))
        across = np.abs(np.fft.fftfreq(self.grid[0]))[:, None, None]
        within = np.hypot(np.fft.fftfreq(self.grid[1])[:, None], np.fft.rfftfreq(self.grid[2]))
        bands = [(x > low) & (x <= 3 * low) for x in (across, within) for low in (0.07, 0.2)]
        return [math.sqrt(np.sum(power * band) / power.size) for band in bands]

    def _filtered(self, values: Array, response: Array) -> Array:
        workers = -1 if response.size > 1 << 18 else 1
        spectrum = scipy.fft.rfftn(values, self.grid, workers=workers)
        spectrum *= response
        return scipy.fft.irfftn(spectrum, self.grid, overwrite_x=True, workers=workers)


class Descent(NamedTuple):
    """What the network is shown. Volumes are light above the detector's dark level."""

    estimates: Array
    """(len(KEPT), depth, height, width), from the smoothest to one that has begun to fit noise."""
    deviation: Array
    """That of the measurement's noise."""
    coverage: Array
    """The share of each voxel's light that was recorded."""
    stray: Array
    """The recorded light that the last estimate puts down to what lies beyond the volume."""
    summary: Array
    """The logarithms of the number of iterations and of `VolumeBlur.passes`."""


def descend(
    measured: Array, blur: VolumeBlur, detector: Detector, iterations: int | None = None
) -> tuple[Descent, int]:
    """Also the number of iterations that were run.

    Unless their number is given, they stop when Φx no longer gets nearer to the noiseless
    measurement. Mallows's Cp tells that, with the degrees of freedom from one added probe.
    """
    deviation = np.sqrt(detector.variance(measured))
    light = measured - np.float32(detector.dark)
    signs = np.random.default_rng(0x5EED).integers(2, size=light.shape, dtype=np.int8) * 2 - 1
    probe = deviation * signs
    glow = _glow(light, detector)
    coverage = blur.adjoint(np.ones_like(light))
    kept: deque[Array] = deque(maxlen=-KEPT[0])
    cp = math.inf
    start = np.full(blur.grid, max(float(light.mean()), 0.1 * glow), np.float32)
    steps = _iterates(light + PROBE * probe, glow, blur, coverage, start)
    for count, (scene, predicted) in enumerate(steps, 1):
        if count not in CHECKPOINTS:
            continue
        kept.append(scene[blur.window].copy())
        miss = predicted - light
        rss = float(np.square(miss).sum(dtype=float))
        before, cp = cp, rss + 2 / PROBE * float((miss * probe).sum(dtype=float))
        settled = len(kept) == kept.maxlen and cp > before - 1e-3 * rss
        if count == (iterations or CHECKPOINTS[-1]) or (settled and not iterations):
            break
    summary = np.log([count / 24, *(30 * np.array(blur.passes()) + 0.01)], dtype=np.float32)
    estimates = np.stack([kept[at] for at in KEPT])
    scene[blur.window] = 0
    stray = np.maximum(blur.forward(scene), 0)
    return Descent(estimates, deviation, coverage[blur.window], stray, summary), count


def refitted(
    estimate: Array,
    descent: Descent,
    light: Array,
    blur: VolumeBlur,
    detector: Detector,
    count: int,
) -> Array:
    """More iterations from an estimate put back what is well measured, before they fit noise.

    The higher the descent's `count`, the more the measurement had to say, and the more it gets.
    """
    start, glow = np.zeros(blur.grid, np.float32), _glow(light, detector)
    start[blur.window] = np.maximum(estimate, 0.05 * descent.estimates[-2])
    # An infinite coverage holds what lies beyond the volume, whose light is given.
    coverage = np.full(blur.grid, np.inf, np.float32)
    coverage[blur.window] = descent.coverage
    steps = _iterates(light - descent.stray, glow, blur, coverage, start, descent.stray)
    return next(itertools.islice(steps, count**2 // 256, None))[0][blur.window]


def _glow(light: Array, detector: Detector) -> float:
    """Read noise is like that of an even glow, which also keeps the measurement positive."""
    return 3 * math.sqrt(detector.read) + 0.1 * detector.gain + 1e-6 * float(np.abs(light).max())


def _iterates(
    light: Array,
    glow: float,
    blur: VolumeBlur,
    coverage: Array,
    scene: Array,
    stray: Array | float = 0.0,
) -> Iterator[tuple[Array, Array]]:
    """Each estimate, and the measurement that was predicted on the way to it."""
    # What the volume hardly sees moves slowly, or a few voxels' noise would decide it.
    pace = 1 / np.maximum(coverage, np.float32(0.1 * coverage[blur.window].max()))
    ground = np.float32(glow) + stray
    light, ahead = np.maximum(light, -ground), scene
    for count in itertools.count():
        predicted = np.maximum(blur.forward(ahead), 0)
        change = blur.adjoint((light - predicted) / (predicted + ground))
        change *= pace
        change += 1
        change *= ahead
        # The least value keeps clear of denormal numbers, which are slow.
        before, scene = scene, np.maximum(change, np.float32(1e-6 * glow), out=change)
        yield scene, predicted
        ahead = scene - before
        ahead *= np.float32(count / (count + 3))
        ahead += scene
        # A voxel that reached zero could never leave it.
        np.maximum(ahead, scene * np.float32(0.3), out=ahead)


def reach_of(weights: Array, share: float) -> Array:
    """Along each axis, the distance from the centre that holds this share of the weights."""
    radii = []
    for axis, taps in enumerate(weights.shape):
        profile = np.moveaxis(weights, axis, 0).sum(axis=(1, 2))
        within = np.bincount(np.abs(np.arange(taps) - taps // 2), profile).cumsum()
        radii.append(np.argmax(within >= share * within[-1]))
    return np.array(radii)


def _unknown_zone(psf: Array) -> Array:
    """Each end has room for the PSF's core, and little of its haze gets across to the other."""
    wanted = np.maximum(2 * reach_of(np.square(psf), 0.99) + 2, reach_of(psf, 0.95))
    return np.minimum(wanted, np.array(psf.shape) - 1)
