"""A user's measurement matrix, and how any matrix is recognised again."""

import hashlib
import os

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.reporting import one_line_errors
from tfunroll.types import Array

FRAME_LENGTHS = range(256, 2049)
MAX_CONDITION = 1e4


def read_matrix(source: str | os.PathLike[str] | Array) -> Array:
    """A .npy file or an array as a float32 (m, n) matrix that can be inverted in float32."""
    if isinstance(source, str | os.PathLike):
        with one_line_errors(f"Cannot read {source}", "it is not a .npy file of numbers"):
            # Mapping the file gives the shape before any data is read, and can never unpickle.
            source = np.lib.format.open_memmap(source, mode="r")
    stored = np.asarray(source)
    if stored.dtype.kind not in "biuf":
        raise InputError(f"the matrix must hold real numbers, not {stored.dtype}")
    if (
        stored.ndim != 2
        or stored.shape[1] not in FRAME_LENGTHS
        or not 0 < len(stored) < len(stored.T)
    ):
        raise InputError(
            f"the matrix must be (measurements, samples), with {FRAME_LENGTHS[0]} to "
            f"{FRAME_LENGTHS[-1]} samples and fewer measurements, not {stored.shape}"
        )
    matrix = stored.astype(np.float32)
    if not np.isfinite(matrix).all():
        raise InputError("the matrix has NaN or infinite entries")
    if not np.linalg.cond(matrix.astype(np.float64)) < MAX_CONDITION:
        raise InputError("the matrix's rows are nearly dependent; drop those that repeat others")
    return matrix


def matrix_id(matrix: Array) -> str:
    """The shape, and the start of the SHA-256 of the little-endian float32 entries, row by row."""
    digest = hashlib.sha256(np.ascontiguousarray(matrix, "<f4").tobytes()).hexdigest()
    return f"{matrix.shape[0]}x{matrix.shape[1]}-{digest[:16]}"
