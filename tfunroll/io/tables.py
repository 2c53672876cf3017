"""Grids of numbers saved as text, by NumPy, MATLAB, ImageJ or a spreadsheet."""

import csv
from pathlib import Path

import charset_normalizer
import numpy as np

from tfunroll.errors import InputError
from tfunroll.types import Array

TABLE_SUFFIXES = (".txt", ".csv", ".tsv", ".dat")


def read_table(path: Path) -> Array:
    """Cells are split at semicolons, tabs, commas or spaces: the first of these that occurs.

    Beside semicolons or tabs, a comma is a decimal mark. Blank lines and # comments are skipped.
    """
    text = str(charset_normalizer.from_path(path).best() or "")
    lines = [line.partition("#")[0].strip(" ") for line in text.splitlines()]
    delimiter = next((mark for mark in ";\t," if any(mark in line for line in lines)), " ")
    rows: list[list[float]] = []
    for number, cells in enumerate(
        csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    ):
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            rows.append([_number(cell, number) for cell in cells])
            if len(cells) != len(rows[0]):
                raise InputError(f"line {number} has {len(cells)} values, not {len(rows[0])}")
    if len(rows) > 1 and len(rows[0]) > 2 and rows[0] == list(range(len(rows[0]))):
        raise InputError("its first row looks like column numbers; save it without a header")
    return np.array(rows)


def _number(cell: str, line: int) -> float:
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        raise InputError(
            f"line {line} has {cell[:20]!r} in place of a number; save the numbers alone"
        ) from None
