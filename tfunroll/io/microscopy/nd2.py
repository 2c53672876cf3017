"""Nikon ND2, through nd2."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from tfunroll.io.acquisition import Acquisition, Channel, micrometres, positive, seconds
from tfunroll.io.extra import library
from tfunroll.io.microscopy.scenes import Place, Scene, note_missing, pictures_of
from tfunroll.io.picture import Picture
from tfunroll.types import Array

_MODES = {
    "multiPhoton": "MultiPhotonMicroscopy",
    "laserScanConfocal": "LaserScanningConfocalMicroscopy",
    "spinningDiskConfocal": "SpinningDiskConfocal",
    "sweptFieldConfocalSlit": "SlitScanConfocal",
    "sweptFieldConfocalPinhole": "SweptFieldConfocal",
    "TIRF": "TotalInternalReflection",
    "SIM": "StructuredIllumination",
    "iSIM": "StructuredIllumination",
    "brightfield": "BrightField",
    "fluorescence": "WideField",
}
"""The first of these flags that a channel has gives its mode."""


def read(path: Path) -> list[Picture]:
    with library("nd2").ND2File(path) as file:
        sizes, acquisition = dict(file.sizes), _acquisition(file)
        height, width, samples = (sizes.pop(axis, 1) for axis in "YXS")
        loops = {axis: size for axis, size in sizes.items() if axis != "C"}
        channels, positions = sizes.get("C", 1), _loop(file, "XYPosLoop")
        note_missing(path, file.attributes.sequenceCount * channels, math.prod(sizes.values()))
        order = 1 if file.is_legacy else -1  # Colour is stored as BGR, other than in JPEG 2000.

        def read_plane(place: Place) -> Array:
            index = np.ravel_multi_index([0, *map(place.__getitem__, loops)], [1, *loops.values()])
            with file:  # Closing unmaps it, so what was read stops counting as memory.
                frame = file.read_frame(index).reshape(channels, height, width, samples)
                return frame[place.get("C", 0), ..., ::order].copy()

        scene = Scene(sizes, (height, width, samples), file.dtype, read_plane, acquisition)
    if "P" not in sizes:
        return pictures_of([scene])
    names = [point.name for point in positions.points]
    return pictures_of(scene.at({"P": at}, name or f"P{at}") for at, name in enumerate(names))


def _loop(file: Any, kind: str) -> Any:
    return next((loop.parameters for loop in file.experiment if loop.type == kind), None)


def _acquisition(file: Any) -> Acquisition:
    if not (channels := getattr(file.metadata, "channels", None)):
        return Acquisition()
    volume, microscope = channels[0].volume, channels[0].microscope
    sizes = zip(volume.axesCalibration[::-1], volume.axesCalibrated[::-1], strict=True)
    # A series in several phases has one interval only if they agree.
    phases = getattr(_loop(file, "NETimeLoop"), "periods", [_loop(file, "TimeLoop")])
    periods = {phase and (phase.periodMs or phase.periodDiff.avg) for phase in phases}
    return Acquisition(
        None,
        tuple(positive(size) if calibrated else None for size, calibrated in sizes),
        seconds(periods.pop(), "ms") if len(periods) == 1 else None,
        positive(microscope.objectiveNumericalAperture),
        positive(microscope.immersionRefractiveIndex),
        tuple(map(_channel, channels)),
    )


def _channel(given: Any) -> Channel:
    flags, colour = given.microscope.modalityFlags, given.channel.color
    return Channel(
        given.channel.name or None,
        micrometres(given.channel.emissionLambdaNm, "nm"),
        next((mode for flag, mode in _MODES.items() if flag in flags), None),
        colour.r << 16 | colour.g << 8 | colour.b,
    )
