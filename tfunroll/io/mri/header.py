"""The geometry in an ISMRMRD XML header, which fastMRI's files carry too.

Nothing else in the header is read: it may name the patient.
"""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.mri.arrays import THREE_D
from tfunroll.io.mri.scan import Scan, voxel_size_of
from tfunroll.types import Array

_LINE_LIMITS = "encodingLimits/kspace_encoding_step_1"


class Header:
    """The first encoding, whose x is the readout, along the rows, and whose y is the columns."""

    def __init__(self, stored: Array | bytes) -> None:
        self._root = ElementTree.fromstring(np.ravel(stored)[0])
        trajectory = self.text("trajectory").lower() or "cartesian"
        if trajectory != "cartesian":
            raise InputError(
                f"its trajectory is {trajectory[:20]}; non-Cartesian and EPI data are not supported"
            )
        if self.number("encodedSpace/matrixSize/z") > 1:
            raise InputError(THREE_D)

    def text(self, path: str) -> str:
        steps = "/".join(f"{{*}}{step}" for step in f"encoding[1]/{path}".split("/"))
        return self._root.findtext(steps, "").strip()

    def number(self, path: str) -> float:
        """0 if it is missing."""
        return float(self.text(path) or 0)

    def matrix(self, space: str) -> tuple[int, int]:
        rows, columns = (int(self.number(f"{space}/matrixSize/{axis}")) for axis in "xy")
        return rows, columns

    @property
    def centre_line(self) -> int:
        return int(self.number(f"{_LINE_LIMITS}/center"))

    def describe(self, scan: Scan) -> Scan:
        """`scan` with the header's crop, voxel size and zero padding."""
        sizes = zip("xy", scan.shape[2:], self.matrix("reconSpace"), strict=True)
        pitches = [self._pitch(*each) for each in sizes]
        return replace(
            with_crop(scan, self.matrix("reconSpace")),
            voxel_size=voxel_size_of(*pitches, self.number("reconSpace/fieldOfView_mm/z")),
            padding=self._padding(*scan.shape[2:]),
        )

    def _pitch(self, axis: str, size: int, wanted: int) -> float:
        encoded = self.number(f"encodedSpace/fieldOfView_mm/{axis}") / size
        stated = self.number(f"reconSpace/fieldOfView_mm/{axis}") / (wanted or size)
        # Where the scanner would interpolate, the pixels here are larger than those it states.
        return encoded if encoded > 1.02 * stated else stated

    def _padding(self, rows: int, columns: int) -> Array | None:
        """Lines that are further from the centre than any on either side of the encoding."""
        first, last = (self.number(f"{_LINE_LIMITS}/{end}") for end in ("minimum", "maximum"))
        if not first < self.centre_line < last:
            return None
        before, after = self.centre_line - first, last - self.centre_line
        # A partial Fourier scan lacks lines on one side, and those count as missing.
        if abs(before - after) > 2:
            before = after = max(before, after)
        lines = np.arange(columns) - columns // 2
        beyond = (lines < -before) | (lines > after)
        return np.broadcast_to(beyond, (rows, columns)) if beyond.any() else None


def with_crop(scan: Scan, wanted: tuple[int, ...]) -> Scan:
    sizes = scan.shape[2:]
    rows, columns = (min(crop or size, size) for crop, size in zip(wanted, sizes, strict=True))
    if (rows, columns) == sizes:
        return scan
    note = f"cropped from {sizes[0]}x{sizes[1]} to {rows}x{columns}"
    return replace(scan, crop=(rows, columns), assumptions=(*scan.assumptions, note))
