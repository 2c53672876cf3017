"""What training on images and on slices share: holding files out, and keeping them in memory."""

import threading

import numpy as np

from tfunroll.types import Array


def held_out_count(files: int) -> int:
    return int(np.clip(files // 10, 1, 16))


def size_of(arrays: list[Array]) -> int:
    return sum(array.nbytes for array in arrays)


class Cache(dict[int, list[Array]]):
    """Keeps what comes first. Data is read in turn, so replacing the oldest would never hit."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._lock = threading.Lock()

    def offer(self, index: int, arrays: list[Array]) -> list[Array]:
        with self._lock:
            if (size := size_of(arrays)) <= self._room:
                self[index] = arrays
                self._room -= size
        return arrays
