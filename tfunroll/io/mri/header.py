"""The geometry in an ISMRMRD XML header, which fastMRI's files carry too.

Nothing else in the header is read but the vendor: it may name the patient.
"""

from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np

from tfunroll.errors import InputError
from tfunroll.types import Array

EPI = "it is EPI, which is not supported"
TOLERANCE = 0.02
"""Scanners round matrices and fields of view, so sizes that are this close are meant as equal."""


@dataclass(frozen=True)
class Axis:
    """One axis of an encoding. What the header leaves out is 0."""

    encoded: int
    encoded_mm: float
    wanted: int
    """The size of the reconstruction."""
    wanted_mm: float
    minimum: int
    maximum: int
    centre: int
    """The encoding step of the zero frequency."""

    @property
    def at_full_resolution(self) -> int:
        """How many of the reconstruction's pixels span the encoded field of view."""
        if not (self.encoded_mm and self.wanted_mm):
            return 0
        return round(self.wanted * self.encoded_mm / self.wanted_mm)

    def grid(self, below: int, above: int) -> int:
        """The size of a grid for steps from `below` under the centre to `above` over it.

        The matrix of a partial Fourier scan may count only the steps that were acquired.
        """
        if below <= self.encoded // 2 and above < self.encoded - self.encoded // 2:
            return self.encoded
        symmetric = 2 * max(below, above + 1)
        useful = min(symmetric, self.at_full_resolution or self.wanted or symmetric)
        return max(self.encoded, below + above + 1, useful)

    def kept(self, size: int) -> int:
        """How many of a grid's pixels lie in the reconstruction's field of view."""
        if not (self.encoded_mm and self.wanted_mm):
            return min(self.wanted or size, size)
        inside = size * self.wanted_mm / self.encoded_mm
        is_as_stated = abs(inside - self.wanted) <= TOLERANCE * self.wanted
        return min(self.wanted if is_as_stated else max(round(inside), 1), size)

    def pitch(self, size: int, kept: int) -> float:
        """Millimetres from pixel to pixel, once `size` of them are cropped to `kept`."""
        encoded, stated = self.encoded_mm / size, self.wanted_mm / (self.wanted or size)
        # Where the scanner would interpolate, the pixels here are larger than those it states.
        is_as_stated = kept == self.wanted or abs(encoded - stated) <= TOLERANCE * stated
        return (stated or encoded) if is_as_stated else (encoded or stated)


class Header:
    """One encoding, whose x is the readout, y the phase encoding and z the partitions."""

    def __init__(self, stored: Array | bytes, encoding: int = 0) -> None:
        self._root = ElementTree.fromstring(np.ravel(stored)[0])
        self._encoding = encoding
        self.trajectory = self.text("trajectory").lower() or "cartesian"
        if self.trajectory == "epi":
            raise InputError(EPI)
        self.axes = [self._axis(step, name) for step, name in enumerate("xyz")]
        vendor = self._root.findtext("{*}acquisitionSystemInformation/{*}systemVendor", "")
        self.is_siemens = "siemens" in vendor.lower()

    def text(self, path: str) -> str:
        steps = f"encoding[{self._encoding + 1}]/{path}".split("/")
        return self._root.findtext("/".join(f"{{*}}{step}" for step in steps), "").strip()

    def _axis(self, step: int, name: str) -> Axis:
        def number(path: str) -> float:
            return float(self.text(path) or 0)

        limits = f"encodingLimits/kspace_encoding_step_{step}"
        return Axis(
            int(number(f"encodedSpace/matrixSize/{name}")),
            number(f"encodedSpace/fieldOfView_mm/{name}"),
            int(number(f"reconSpace/matrixSize/{name}")),
            number(f"reconSpace/fieldOfView_mm/{name}"),
            *(int(number(f"{limits}/{end}")) for end in ("minimum", "maximum", "center")),
        )
