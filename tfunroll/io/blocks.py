"""Working through a long stream of arrays in constant memory."""

from collections.abc import Iterable, Iterator

import numpy as np

from tfunroll.types import Array

BLOCK_FRAMES = 128


def windows(
    blocks: Iterable[Array], size: int, margin: int = 0
) -> Iterator[tuple[Array, int, int]]:
    """Cut a stream afresh along its first axis, into pieces of `size` with margins around them.

    Yields a window, the index at which its piece starts, and the piece's length.

    >>> [(w.tolist(), *at) for w, *at in windows([np.arange(3), np.arange(3, 5)], 2, margin=1)]
    [([0, 1, 2], 0, 2), ([1, 2, 3, 4], 1, 2), ([3, 4], 1, 1)]
    """
    stream, lead = iter(blocks), 0
    held = next(stream, np.empty(0))
    while True:
        while len(held) < lead + size + margin and (block := next(stream, None)) is not None:
            held = np.concatenate([held, block])
        if len(held) <= lead:
            return
        yield held[: lead + size + margin], lead, min(size, len(held) - lead)
        start = max(lead + size - margin, 0)
        held, lead = held[start:], lead + size - start


def frames_of(blocks: Iterable[Array], length: int) -> Iterator[Array]:
    """From blocks of (samples, ...) to blocks of (frames, length, ...). Zeros complete the last."""
    for piece, _, size in windows(blocks, BLOCK_FRAMES * length):
        padded = np.pad(piece, [(0, -size % length)] + [(0, 0)] * (piece.ndim - 1))
        yield padded.reshape(-1, length, *piece.shape[1:])
