"""The arguments of `reconstruct_mri`, checked and turned into samples and their positions."""

import math
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from tfunroll.errors import InputError
from tfunroll.io.mri.scan import MAX_COILS, MAX_SIDE, MAX_SLICE_SAMPLES
from tfunroll.restore.mri.samplings import Cartesian, Nufft, Sampling, Sides
from tfunroll.restore.mri.slices import LARGEST, Slice, as_coils
from tfunroll.simulate.masks import centre
from tfunroll.types import Array

FEWEST_READOUTS = 8
"""Fewer are cut into pieces, so that some can be held out."""


@dataclass(frozen=True, eq=False)
class Acquisition:
    sampling: Sampling
    samples: Array
    """(coils, count), complex64."""
    padding: Array
    """(rows, columns): where k-space is to stay zero."""

    @property
    def is_complete(self) -> bool:
        """Whether there is nothing to fill in."""
        return isinstance(self.sampling, Cartesian) and bool(
            np.all(self.sampling.mask | self.padding)
        )


def on_grid(kspace: npt.ArrayLike, mask: npt.ArrayLike | None, shape: object) -> Acquisition:
    coils = as_coils(kspace, "the k-space")
    known = Slice(coils).acquired if mask is None else _checked_mask(mask, coils)
    coils *= known
    peak = _peak_of(coils, known)
    # A mask says what the whole matrix is.
    sides = _whole(coils, peak) if mask is None else known.shape
    sides = sides if shape is None else _checked_shape(shape, len(coils))
    if sides != known.shape:
        coils = _placed(coils, peak, sides)
        known = Slice(coils).acquired
    measured = coils.any(axis=0)
    return Acquisition(Cartesian(np.asarray(measured)), coils[:, measured], known & ~measured)


def off_grid(
    kspace: npt.ArrayLike, trajectory: npt.ArrayLike, shape: object, density: npt.ArrayLike | None
) -> Acquisition:
    positions, samples = (
        numbers(trajectory, "the trajectory", "iuf"),
        numbers(kspace, "the k-space"),
    )
    layout = positions.shape[:-1]
    if not layout or positions.shape[-1] != 2:
        raise InputError(f"the trajectory must be (..., 2), row then column, not {positions.shape}")
    if layout not in (samples.shape, samples.shape[1:]):
        raise InputError(f"the k-space is {samples.shape}, not coils by the trajectory's {layout}")
    samples = samples.reshape(-1, math.prod(layout)).astype(np.complex64)
    if len(samples) > MAX_COILS:
        raise InputError(f"the k-space has {len(samples)} coils, beyond {MAX_COILS}")
    if shape is None:
        raise InputError("a trajectory needs shape=(rows, columns), the image's size")
    sides = _checked_shape(shape, len(samples))
    # Gradient delays move a spoke's end a little past the edge.
    if not 0.05 < (reach := np.abs(positions).max()) < 0.55:
        raise InputError(f"the trajectory reaches {reach:.3g}; it must be in cycles a pixel, ±0.5")
    readouts = _readouts(positions)
    positions = positions.reshape(-1, 2).astype(float)
    # Zeros are missing samples here too, and what lies past the edge would alias.
    used = (samples.any(axis=0) | ~samples.any()) & (np.abs(positions) <= 0.5).all(axis=1)
    if density is not None:
        density = _checked_density(density, layout).ravel()
        used &= density > 0
        density = density[used]
    if not used.any():
        raise InputError("no sample within ±0.5 cycles a pixel has a density above zero")
    sampling = Nufft(positions[used], sides, readouts[used], density)
    return Acquisition(sampling, samples[:, used], np.zeros(sides, bool))


def numbers(values: npt.ArrayLike, name: str, kinds: str = "iufc") -> Array:
    array = np.asarray(values)
    if array.dtype.kind not in kinds or not array.size:
        raise InputError(f"{name} must hold {'' if 'c' in kinds else 'real '}numbers")
    if not np.abs(array).max() < LARGEST:
        raise InputError(f"{name} has values that are NaN, infinite or beyond {LARGEST:g}")
    return array


def _readouts(positions: Array) -> Array:
    """A label for each sample. Readouts run along the axis on which the steps are shortest."""
    layout = positions.shape[:-1]
    steps = [
        np.abs(np.diff(positions, axis=axis)).max() if side > 1 else np.inf
        for axis, side in enumerate(layout)
    ]
    along, count = int(np.argmin(steps)), math.prod(layout)
    length = layout[along]
    if count < FEWEST_READOUTS * length:
        length = min(max(count // 64, 1), 256)
    in_time = np.arange(count).reshape(np.moveaxis(positions[..., 0], along, -1).shape)
    return np.moveaxis(in_time // length, -1, along).ravel()


def _checked_density(density: npt.ArrayLike, layout: tuple[int, ...]) -> Array:
    weights = numbers(density, "the density", "iuf")
    if weights.min() < 0:
        raise InputError("the density has negative weights")
    try:
        return np.broadcast_to(weights, layout)
    except ValueError:
        raise InputError(f"the density is {weights.shape}, not the trajectory's {layout}") from None


def _checked_shape(shape: object, coils: int) -> Sides:
    sides = np.asarray(shape)
    if (
        sides.shape != (2,)
        or sides.dtype.kind not in "iu"
        or not 0 < min(sides) <= max(sides) <= MAX_SIDE
    ):
        raise InputError(f"shape must be (rows, columns), each from 1 to {MAX_SIDE}, not {shape}")
    rows, columns = sides.tolist()
    if coils * rows * columns > MAX_SLICE_SAMPLES:
        raise InputError(
            f"{coils} coils of {rows}x{columns} are beyond {MAX_SLICE_SAMPLES:,} samples"
        )
    return rows, columns


def _checked_mask(mask: npt.ArrayLike, coils: Array) -> Array:
    values, (rows, columns) = np.asarray(mask), coils.shape[1:]
    if values.ndim == 3 and (values == values[:1]).all():
        values = values[0]
    if values.shape not in [(rows, columns), (columns,), (1, columns), (rows, 1)]:
        raise InputError(f"the mask is {values.shape}, but the k-space is {rows}x{columns}")
    if values.dtype.kind not in "biufc" or not np.isin(values, (0, values.max())).all():
        raise InputError("the mask must hold only zeros and ones")
    if not values.any():
        raise InputError("the mask is empty")
    sampled = np.broadcast_to(values != 0, (rows, columns))
    # A mask cannot bring back what was never acquired.
    return sampled & (sampled.all() | Slice(coils).acquired)


def _peak_of(coils: Array, sampled: Array) -> Array:
    """Where the echo is. Without a clear one, as in noise, that is the middle."""
    middle = np.array(sampled.shape) // 2
    if min(sampled.shape) < 16 or not coils.any():
        return middle
    power = np.square(np.abs(coils) / np.abs(coils).max()).sum(axis=0)
    inner = np.s_[:, *(centre(side, side // 4) for side in power.shape)]
    # A spike is one sample; an echo has neighbours.
    smooth = np.sqrt(power) * sum(
        np.roll(np.sqrt(power), by, at) for by in (-1, 1) for at in (0, 1)
    )
    peak = np.array(np.unravel_index(smooth.argmax(), power.shape))
    for name, values, ratio in (("mask", sampled, 2), ("k-space", power, 5)):
        centred, cornered = np.array([values, np.fft.fftshift(values)])[inner].sum(axis=(1, 2))
        if cornered > ratio * centred:
            raise InputError(f"the {name} has its centre in the corners; apply numpy.fft.fftshift")
    return peak if smooth.max() > 100 * smooth[*middle] else middle


def _whole(coils: Array, peak: Array) -> Sides:
    """The whole matrix, if the echo is so far off centre that this is partial Fourier."""
    sides = np.array(coils.shape[1:])
    offsets = np.abs(peak - sides // 2)
    whole = 2 * np.maximum(peak, sides - peak)
    rows, columns = np.where(offsets > np.maximum(sides / 20, 4), whole, sides).tolist()
    return rows, columns


def _placed(coils: Array, peak: Array, sides: Sides) -> Array:
    """In a larger matrix, about the echo on each axis that grows."""
    if np.less(sides, coils.shape[1:]).any():
        raise InputError(f"shape is {sides}, which is smaller than the k-space's {coils.shape[1:]}")
    spare = np.subtract(sides, coils.shape[1:])
    before = np.clip(np.array(sides) // 2 - peak, 0, spare)
    return np.pad(coils, [(0, 0), *zip(before, spare - before, strict=True)])
