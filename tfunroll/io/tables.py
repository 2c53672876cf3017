"""Grids of numbers saved as text, by NumPy, MATLAB, ImageJ or a spreadsheet."""

import csv
import itertools
import re
import unicodedata
from pathlib import Path

import charset_normalizer
import numpy as np

from tfunroll.errors import InputError
from tfunroll.types import Array

TABLE_SUFFIXES = (".txt", ".csv", ".tsv", ".dat")
TRUTH = {"true": "1", "false": "0"}
COMMENT = re.compile(r"#(?=[\sa-z#]|$).*")
"""A spreadsheet's errors, such as #DIV/0! and #N/A, are cells and not comments."""
TITLE = re.compile(r'sep=.|"?(?!(true|false|nan|inf)\b)[^\W\d][^;\t,]*[;\t,]*|[;\t,]*', re.I)


def read_table(path: Path) -> Array:
    """Cells are split at semicolons, tabs, commas or spaces: the first of these that occurs.

    Beside semicolons or tabs, a comma is a decimal mark. Blank lines, # comments and titles are
    skipped. Headers are not, since a column may be labels.
    """
    text = str(charset_normalizer.from_path(path).best() or "")
    text = unicodedata.normalize("NFKC", text)
    lines = [COMMENT.sub("", line).strip(" ") for line in text.splitlines()]
    body = list(itertools.dropwhile(TITLE.fullmatch, lines))
    delimiter = next((mark for mark in ";\t," if any(mark in line for line in body)), " ")
    if delimiter != " ":  # Between spaces, a title cannot be told from a header.
        lines = [""] * (len(lines) - len(body)) + body
    _check_commas(lines, delimiter)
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
    table = np.array(rows)
    if table.ndim == 2 and min(table.shape) > 1:
        _check_unlabelled(table)
    return table


def _check_commas(lines: list[str], delimiter: str) -> None:
    numbers = re.findall(r"[\d.]*,[\d,.]*", "\n".join(lines))
    if delimiter == ",":
        unclear = all(re.fullmatch(r"0,\d+", number) for number in numbers)
    else:
        unclear = all(re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", number) for number in numbers)
    if numbers and unclear:
        raise InputError(f"the comma in {numbers[0]} is ambiguous; save plain numbers, such as 0.5")


def _check_unlabelled(table: Array) -> None:
    for name, labels in (("row", table[0]), ("column", table[:, 0])):
        if len(labels) > 2 and labels[0] in (0, 1) and (np.diff(labels) == 1).all():
            raise InputError(f"its first {name} counts up like labels; save the numbers alone")
    xs, ys = (len(set(column)) for column in table.T[:2])
    if table.shape[1] == 3 and min(xs, ys) > 2 and xs * ys == len(table):
        raise InputError("it looks like a list of x, y and value; save it as a grid")


def _number(cell: str, line: int) -> float:
    text = TRUTH.get(cell.strip().lower(), cell.strip()).replace(",", ".").replace("−", "-")
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise InputError(
            f"line {line} has {cell[:20]!r} in place of a number; save the numbers alone"
        ) from None
