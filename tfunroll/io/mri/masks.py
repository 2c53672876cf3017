"""Sampling masks from arrays, pictures and tables."""

import math
import os
from itertools import combinations
from pathlib import Path

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.images import read_image
from tfunroll.io.mri.files import ARRAY_READERS, reading, suffix_of
from tfunroll.io.mri.scan import finite
from tfunroll.io.mri.variables import (
    Variable,
    check_fits_in_memory,
    choose,
    in_memory,
    preferred,
)
from tfunroll.io.paths import check_file
from tfunroll.io.tables import TABLE_SUFFIXES, read_table
from tfunroll.types import Array

MAX_TABLE_BYTES = 128 << 20


def read_mask(
    path: str | os.PathLike[str],
    shape: tuple[int, int],
    variable: str | None = None,
    centring: str | None = None,
) -> Array:
    """Centred and boolean, (rows, columns). The centring is worked out unless it is given."""
    path = Path(path)
    is_table = suffix_of(path) in TABLE_SUFFIXES
    is_picture = not is_table and suffix_of(path) not in ARRAY_READERS
    pixels = read_image(path).pixels if is_picture else None
    with reading(path):
        check_file(path)
        if pixels is not None:
            stored = in_memory("", np.moveaxis(pixels, 0, -1))
        else:
            stored = _table(path, shape) if is_table else _array(path, variable)
        mask = _fitted(stored, shape)
        return np.fft.fftshift(mask) if (centring or _centring(mask)) == "corner" else mask


def _table(path: Path, shape: tuple[int, int]) -> Variable:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"it is too large for a mask, at over {MAX_TABLE_BYTES >> 20} MB")
    table = read_table(path)
    # NumPy writes a flat list down the page, and MATLAB does the same with a mask of rows.
    if table.shape == (shape[0], 1) and shape[0] == shape[1]:
        raise InputError(
            "one column of numbers could select rows or columns; save one row to select "
            "columns, or the whole grid"
        )
    return in_memory("", table)


def _array(path: Path, name: str | None) -> Variable:
    variables = ARRAY_READERS[suffix_of(path)](path)
    if name is None:
        variables = preferred(
            variables, lambda each: "mask" in each.name.lower(), lambda each: each.kind != "c"
        )
    return choose(variables, name, "--mask-variable")


def _fitted(stored: Variable, shape: tuple[int, int]) -> Array:
    rows, columns = shape
    sizes = tuple(stored.shape[axis] for axis in stored.axes)
    planes = [
        (first, second)
        for first, second in combinations(stored.axes, 2)
        if (stored.shape[first], stored.shape[second]) == (rows, columns)
    ]
    if planes:
        check_fits_in_memory(stored.shape)
        copies = _binary(stored.planes(planes[0 if stored.column_major else -1], {}))
        if (copies != copies[0]).any():
            raise InputError(f"it holds {len(copies)} different masks; give one")
        return copies[0]
    if sizes not in ((rows,), (columns,)):
        advice = {(columns, rows): "; transpose it", sizes[:1]: "; save a 0 or 1 for each line"}
        raise InputError(
            f"the mask is {'x'.join(map(str, sizes or stored.shape))}, but the k-space is "
            f"{rows}x{columns}{advice.get(sizes, '')}"
        )
    lines = _binary(stored.part({})).ravel()
    # On a square grid, lines broadcast as they do in NumPy and fastMRI.
    selects_rows = stored.shape[:2] == (rows, 1) if rows == columns else len(lines) == rows
    return np.broadcast_to(lines[:, None] if selects_rows else lines, shape).copy()


def _binary(values: Array) -> Array:
    levels = np.unique(finite(values)[values != 0])
    if len(levels) == 0:
        raise InputError("the mask is empty: it is all zero")
    if len(levels) > 1:
        raise InputError("a mask holds zeros and ones, but this has other values too")
    return values != 0


def _centring(mask: Array) -> str:
    """The zero frequency is where sampling is densest, or else where a block is fully sampled."""
    shifted = np.fft.fftshift(mask)
    if (mask == shifted).all():
        return "centred"
    middle, corner = (_about_centre(each, min(mask.shape) // 8) for each in (mask, shifted))
    # The samples along a line are one draw.
    draws = math.prod(middle.shape[a] for a in (0, 1) if np.diff(mask, axis=a).any())
    spread = mask.std() * math.sqrt(2 / draws)
    if abs(difference := middle.mean() - corner.mean()) > 4 * spread:
        return "centred" if difference > 0 else "corner"
    at_middle, at_corner = _full_radius(mask), _full_radius(shifted)
    if at_middle > at_corner:
        return "centred"
    if at_corner >= at_middle + 2:
        return "corner"
    raise InputError(
        "its sampling is no denser at the centre than at the corners; give --mask-centring "
        "centred or --mask-centring corner"
    )


def _about_centre(mask: Array, radius: int) -> Array:
    rows, columns = (slice(max(n // 2 - radius, 0), n // 2 + radius + 1) for n in mask.shape)
    return mask[rows, columns]


def _full_radius(mask: Array) -> int:
    return next(r for r in range(max(mask.shape)) if not _about_centre(mask, r).all())
