"""DICOM series, classic and enhanced, sorted into slices and volumes."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.extra import library
from tfunroll.io.mri.placement import UNPLACED, affine_of, heights_of, step_between
from tfunroll.io.mri.scan import Scan, counted, voxel_size_of
from tfunroll.types import Array

_SAME_PLACE = 0.01
"""Millimetres. Positions are stored as rounded text."""


@dataclass(frozen=True, eq=False)
class _Frame:
    path: Path
    index: int
    header: Any

    def group(self, sequence: str) -> Any:
        """An enhanced file has a functional group where a classic one has its header."""
        own = self.header.get("PerFrameFunctionalGroupsSequence") or []
        shared = self.header.get("SharedFunctionalGroupsSequence") or []
        for groups in (*own[self.index : self.index + 1], *shared):
            if items := groups.get(sequence):
                return items[0]
        return self.header

    def numbers(self, sequence: str, keyword: str, count: int = 1) -> Array:
        """Zeros if they are missing."""
        return np.resize(np.array(self.group(sequence).get(keyword) or 0, float), count)

    @property
    def position(self) -> Array:
        return self.numbers("PlanePositionSequence", "ImagePositionPatient", 3)

    @property
    def directions(self) -> Array:
        """Along a row, and down a column."""
        return self.numbers("PlaneOrientationSequence", "ImageOrientationPatient", 6).reshape(2, 3)

    @property
    def echo(self) -> tuple[float, ...]:
        keywords = "EffectiveEchoTime", "EchoTime", "EchoNumbers"
        return tuple(self.numbers("MREchoSequence", keyword)[0] for keyword in keywords)

    @property
    def rank(self) -> tuple[Any, ...]:
        """Among the images of one slice. Magnitude and phase images differ in their type."""
        kind = self.group("MRImageFrameTypeSequence")
        times = "TemporalPositionIndex", "TemporalPositionIdentifier"
        return (
            str(kind.get("ComplexImageComponent") or kind.get("ImageType")),
            *(self.numbers("FrameContentSequence", keyword)[0] for keyword in times),
            self.echo,
            self.number,
        )

    @property
    def number(self) -> tuple[int, int]:
        return int(self.header.get("InstanceNumber") or 0), self.index


def is_dicom(path: Path) -> bool:
    """By its signature, since DICOM files are often named without an extension."""
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM" and path.name.upper() != "DICOMDIR"


def open_dicom(*paths: Path) -> Scan:
    """One file, or the files of one series."""
    pydicom = library("pydicom")
    headers = {path: pydicom.dcmread(path, stop_before_pixels=True) for path in paths}
    forms = {
        tuple(map(header.get, ("Rows", "Columns", "SamplesPerPixel", "SeriesInstanceUID")))
        for header in headers.values()
    }
    if len(forms) > 1:
        raise InputError("it holds several DICOM series; give a folder as the output")
    rows, columns, channels, _ = forms.pop()
    if not rows or not columns or channels != 1:
        raise InputError("it does not hold grey images")
    stored = [
        _Frame(path, index, header)
        for path, header in headers.items()
        for index in range(int(header.get("NumberOfFrames") or 1))
    ]
    volumes, are_parallel = _volumes(sorted(stored, key=lambda frame: frame.number))
    frames = [frame for volume in volumes for frame in volume]

    # Parsing an enhanced file's header takes far longer than decoding a frame.
    dataset, lock = lru_cache(1)(pydicom.dcmread), Lock()

    def read(index: int) -> Array:
        frame = frames[index]
        with lock:
            values = pydicom.pixels.pixel_array(dataset(frame.path), index=frame.index)
        scaling = frame.group("PixelValueTransformationSequence")
        return pydicom.pixels.apply_modality_lut(values, scaling)[None]

    notes = ["DICOM images", counted(len(volumes[0]), "slice")]
    notes += [counted(len(volumes), "volume")] * (len(volumes) > 1)
    scan = Scan((len(frames), 1, rows, columns), read, True, tuple(notes), volumes=len(volumes))
    return _placed(scan, volumes[0], are_parallel)


def _volumes(frames: list[_Frame]) -> tuple[list[list[_Frame]], bool]:
    """Images at one place, such as echoes, go to different volumes."""
    positions = np.array([frame.position for frame in frames])
    directions = np.array([frame.directions for frame in frames])
    heights = heights_of(positions, directions)
    if heights is None or not (positions.any() or directions.any()):
        echoes = sorted({frame.echo for frame in frames})
        volumes = [[frame for frame in frames if frame.echo == echo] for echo in echoes]
        return volumes if len(set(map(len, volumes))) == 1 else [frames], False
    order = np.argsort(heights)
    places = np.split(order, np.flatnonzero(np.diff(heights[order]) > _SAME_PLACE) + 1)
    if len(counts := set(map(len, places))) > 1:
        raise InputError(
            f"its slices have from {min(counts)} to {max(counts)} images each, as if files "
            "were missing; give a folder as the output"
        )
    slices = [sorted((frames[at] for at in place), key=lambda each: each.rank) for place in places]
    return list(map(list, zip(*slices, strict=True))), True


def _placed(scan: Scan, volume: list[_Frame], are_parallel: bool) -> Scan:
    first, positions = volume[0], np.array([frame.position for frame in volume])
    pitches = first.numbers("PixelMeasuresSequence", "PixelSpacing", 2)
    spacing, thickness = (
        abs(first.numbers("PixelMeasuresSequence", keyword)[0])
        for keyword in ("SpacingBetweenSlices", "SliceThickness")
    )
    spacing = spacing or thickness or 1
    step: Array | None = np.cross(*first.directions) * spacing
    if len(volume) > 1:
        step = step_between(positions) if are_parallel else None
        if are_parallel:
            spacing = np.median(np.linalg.norm(np.diff(positions, axis=0), axis=1))
    scan = replace(scan, voxel_size=voxel_size_of(*pitches, spacing))
    if step is None:
        return scan.noted(UNPLACED) if positions.any() else scan
    # A mosaic's position is that of no slice in it.
    if "MOSAIC" in (first.header.get("ImageType") or ()):
        return scan
    steps = np.array([*first.directions[::-1] * pitches[:, None], step])
    return replace(scan, affine=affine_of(steps, np.zeros(3), positions[0]))
