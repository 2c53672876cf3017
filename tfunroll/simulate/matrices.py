"""Measurement matrices for compressed sensing."""

import hashlib

import numpy as np
from scipy.special import ndtri

from tfunroll.types import Array


def gaussian_matrix(rows: int, columns: int) -> Array:
    """The one matrix of this shape with N(0, 1/rows) entries.

    Stored measurements depend on every bit of it. NumPy may change its random streams, so the
    entries are the normal quantiles of 16-bit words of SHAKE-256, which is a standard.
    """
    stream = hashlib.shake_256(f"tfunroll gaussian {rows}x{columns}".encode())
    words = np.frombuffer(stream.digest(2 * rows * columns), "<u2").reshape(rows, columns)
    return (ndtri((words + 0.5) / 2**16) / np.sqrt(rows)).astype(np.float32)
