"""What the noise estimator sees of a picture: statistics of 16x16 blocks from all over it."""

from typing import NamedTuple

import numpy as np
from keras import ops

from tfunroll.layers.filter_bank import mirror
from tfunroll.layers.levels import BANDS, BLOCK
from tfunroll.noise.bands import AVERAGES, cosines, opponent, times
from tfunroll.noise.defects import neighbour_range
from tfunroll.types import Tensor

KNOTS = np.asarray(
    [0, 1 / 2048, 1 / 512, 1 / 128, 1 / 32, 1 / 12, 1 / 6, 0.3, 0.45, 0.6, 0.75, 0.88, 0.96, 1],
    np.float32,
)
"""The variance is linear between these shares of the range. Sparse scenes lie near the first."""
RESOLUTION = 4e-12
"""The least power that counts, in squares of the range."""
POWERS = BANDS**2 + 10
"""Of each channel: the bands, then those of the block's parts and of its spikes."""

_RISES = np.diff(np.eye(len(KNOTS), dtype="f"), axis=0)
_RINGS = np.digitize(np.add.outer(np.arange(8), np.arange(8)).ravel(), [1, 4, 9])
_RING_AVERAGES = np.asarray(_RINGS[:, None] == [1, 2, 3], np.float32) / np.bincount(_RINGS)[
    1:
].astype("f")
_JPEG_TRANSFORM, _BLOCK_TRANSFORM, _BAND_AVERAGES = (
    np.kron(matrix, matrix).T for matrix in (cosines(8), cosines(BLOCK), AVERAGES)
)


class Survey(NamedTuple):
    """Of each block. Nothing depends on the picture's units or offset."""

    powers: Tensor
    """(blocks, channels, POWERS): logarithms, in squares of the range."""
    brightness: Tensor
    """(blocks, knots): each knot's weight in the block's mean variance."""
    traits: Tensor
    """(blocks, traits): the marks of clipping, counting, compression and colour."""


def cut_blocks(plane: Tensor, most: Tensor) -> Tensor:
    """(blocks, 16, 16, channels), spread evenly over a plane, on the grid that JPEG uses."""
    sides = [ops.maximum(length, BLOCK) for length in ops.shape(plane)[:2]]
    rows, columns = ((side - BLOCK) // 8 + 1 for side in sides)
    count = ops.minimum(rows * columns, most)
    # A Fibonacci lattice, unlike a grid, cannot fall into step with a page's lines.
    number = ops.arange(count, dtype="int32")
    phase = ops.mod(ops.cast(number, "float32") * (5**0.5 - 1) / 2, 1)
    lattice = number * rows // count * columns + ops.cast(
        phase * ops.cast(columns, "float32"), "int32"
    )
    corners = ops.where(count == rows * columns, number, lattice)

    def indices(starts: Tensor, length: Tensor, side: Tensor) -> Tensor:
        folded = mirror(
            ops.arange(length, dtype="int32")[None, :, None], (0, side - length), (0, 0)
        )
        return ops.take(folded[0, :, 0], 8 * starts[:, None] + ops.arange(BLOCK, dtype="int32"))

    height, width, channels = ops.shape(plane)
    down = indices(corners // columns, height, sides[0])
    across = indices(corners % columns, width, sides[1])
    pixels = down[:, :, None] * width + across[:, None]
    return ops.take(ops.reshape(plane, (-1, channels)), pixels, axis=0)


def brightness_of(images: Tensor, padding: str = "same") -> Tensor:
    """(batch, height, width, 1): what the variance is a function of."""
    return ops.average_pool(ops.mean(images, axis=-1, keepdims=True), 3, 1, padding)


def ramps(brightness: Tensor) -> Tensor:
    """(..., knots − 1): how much of each interval lies below a (..., 1) share of the range."""
    return ops.clip((brightness - KNOTS[:-1]) * (1 / np.diff(KNOTS)), 0, 1)


def knot_weights(below: Tensor) -> Tensor:
    """(..., knots): those of linear interpolation, from `ramps` or from a mean of them."""
    return times(below, _RISES) + np.eye(len(KNOTS), dtype="f")[0]


def survey(blocks: Tensor) -> tuple[Survey, Tensor, Tensor]:
    """The statistics, the least brightness and the range of brightness."""
    least, most = ops.min(blocks), ops.max(blocks)
    brightness = brightness_of(blocks - least, "valid")
    darkest = ops.min(brightness)
    span = ops.maximum(ops.max(brightness) - darkest, 0.05 * (most - least) + 1e-30)
    weights = knot_weights(ops.mean(ramps((brightness - darkest) / span), axis=(1, 2)))

    pixels = (blocks - least) / span
    pixels -= ops.mean(pixels, axis=(1, 2), keepdims=True)
    planes = ops.transpose(opponent(pixels), (0, 3, 1, 2))
    flat = ops.reshape(planes, (-1, planes.shape[1], BLOCK**2))
    bands = times(ops.square(times(flat, _BLOCK_TRANSFORM)), _BAND_AVERAGES)
    quarters = times(_parts(planes, 8), _JPEG_TRANSFORM)
    rings, cells = times(ops.square(quarters), _RING_AVERAGES), ops.var(_parts(planes, 4), axis=-1)
    lowest, highest = neighbour_range(pixels)
    inner = pixels[:, 1:-1, 1:-1]
    spikes = [ops.max(ops.relu(x), axis=(1, 2)) ** 2 for x in (inner - highest, lowest - inner)]
    typical = ops.exp(ops.mean(_log(cells), axis=-1))
    details = ops.stack([ops.min(cells, axis=-1), typical, *spikes], axis=-1)
    # A block's mean says nothing of the noise, so the bands beside it stand in.
    slowest = (bands[..., 1:2] + bands[..., BANDS : BANDS + 1]) / 2
    parts = slowest, bands[..., 1:], ops.min(rings, 2), ops.max(rings, 2), details
    powers = ops.concatenate(parts, axis=-1)

    fine = opponent(inner - ops.average_pool(pixels, 3, 1))[..., 0]
    fine *= ops.rsqrt(ops.mean(fine**2, axis=(1, 2), keepdims=True) + RESOLUTION)
    flags = blocks[:, 1:] == blocks[:, :-1], blocks == least, blocks == most
    traits = [
        *(2 * ops.sqrt(ops.mean(ops.cast(flag, "float32"), axis=(1, 2, 3))) for flag in flags),
        ops.arcsinh(ops.mean(fine * ops.square(fine), axis=(1, 2))),
        ops.log(ops.mean(ops.square(ops.square(fine)), axis=(1, 2)) + 1) - 1.4,
        ops.arcsinh(
            ops.mean(brightness, axis=(1, 2, 3)) / ops.sqrt(rings[:, 0, 0, 1] + 1e-8) / span
        ),
        *_compression_marks(planes[:, 0], quarters[:, 0]),
        *(_colour_marks(pixels) if pixels.shape[-1] == 3 else ()),
    ]
    return Survey(_log(powers), weights, ops.stack(traits, axis=-1)), least + darkest, span


def _compression_marks(luma: Tensor, quarters: Tensor) -> list[Tensor]:
    """JPEG leaves zeros in its own blocks' spectra, and a gap between them and its first step."""
    astride = times(ops.reshape(luma[:, 4:12, 4:12], (-1, 1, 64)), _JPEG_TRANSFORM)
    own, others = (ops.log(ops.square(x[..., 1:]) + 1e-7) for x in (quarters, astride))
    contrast = ops.mean(others, axis=1) - ops.mean(own, axis=1)
    sizes = ops.clip(
        ops.abs(quarters[..., 1:, None]) * 2.0 ** np.arange(8, 0, -1, dtype="f") - 0.7, 0, 1
    )
    above = ops.mean(sizes, axis=(1, 2))
    between = 4 * ops.sqrt(ops.relu(above[:, :-1] - above[:, 1:]))
    return [*ops.unstack(contrast @ _RING_AVERAGES[1:] / 2, axis=1), *ops.unstack(between, axis=1)]


def _colour_marks(pixels: Tensor) -> list[Tensor]:
    """How alike the red, green and blue are, in their coarse detail and in their fine."""
    coarse = ops.average_pool(pixels, 4, 4)
    marks = []
    for detail in (coarse, pixels[:, 1:] - pixels[:, :-1]):
        powers = ops.mean(detail**2, axis=(1, 2)) + RESOLUTION
        products = ops.mean(detail * ops.roll(detail, 1, -1), axis=(1, 2))
        marks += ops.unstack(products * ops.rsqrt(powers * ops.roll(powers, 1, -1)), axis=1)
        marks += ops.unstack(ops.arcsinh(ops.log(powers / ops.roll(powers, 1, -1))), axis=1)
    return marks


def _parts(planes: Tensor, side: int) -> Tensor:
    """(blocks, channels, parts, side²)."""
    count, channels = BLOCK // side, planes.shape[1]
    split = ops.reshape(planes, (-1, count, side, count, side))
    return ops.reshape(ops.transpose(split, (0, 1, 3, 2, 4)), (-1, channels, count**2, side**2))


def _log(powers: Tensor) -> Tensor:
    return ops.log(powers + RESOLUTION)
