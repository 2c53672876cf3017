"""Hot and dead pixels."""

from keras import ops

from tfunroll.layers.filter_bank import mirror
from tfunroll.types import Tensor

CELL = 8
REACH = 2 * CELL + 1


def neighbour_range(images: Tensor) -> tuple[Tensor, Tensor]:
    """The least and the most of the eight neighbours, for all but the outermost pixels."""
    ends = []
    for pick in (ops.minimum, ops.maximum):
        beside = pick(images[:, :, :-2], images[:, :, 2:])
        rows = pick(beside, images[:, :, 1:-1])
        ends.append(pick(pick(rows[:, :-2], rows[:, 2:]), beside[:, 1:-1]))
    return ends[0], ends[1]


def spikes(plane: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Which samples stand alone far above their neighbours, which far below, and what lies around.

    Nothing seen through a lens is that sharp, but a full stop or a lone photon is. The noise
    estimator says whether a picture's spikes are defects.
    """
    height, width, _ = ops.shape(plane)
    padded = mirror(plane[None], (1, 1 + -height % CELL), (1, 1 + -width % CELL))
    lowest, highest = neighbour_range(padded)
    spread, inner = highest - lowest, padded[:, 1:-1, 1:-1]
    usual = ops.average_pool(ops.average_pool(spread, CELL, CELL), 3, 1, "same")
    margin = ops.maximum(1.5 * ops.repeat(ops.repeat(usual, CELL, 1), CELL, 2), spread)
    around = (9 * ops.average_pool(padded, 3, 1) - inner) / 8
    found = inner > highest + margin, inner < lowest - margin, ops.clip(around, lowest, highest)
    hot, dead, around = (each[0, :height, :width] for each in found)
    return hot, dead, around


def without_spikes(plane: Tensor, hot: Tensor, dead: Tensor) -> Tensor:
    """`hot` and `dead` are the chances that bright and dark spikes are defects."""
    bright, dark, around = spikes(plane)
    return ops.where((bright & (hot > 0.5)) | (dark & (dead > 0.5)), around, plane)
