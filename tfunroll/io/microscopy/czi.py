"""Zeiss CZI, through pylibCZIrw, which also puts a mosaic's tiles together."""

import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.acquisition import Acquisition, Channel, hex_colour, micrometres, positive
from tfunroll.io.extra import library
from tfunroll.io.microscopy.scenes import Place, Scene, note_missing, pictures_of
from tfunroll.io.picture import Picture
from tfunroll.types import Array

_DTYPES = {"Gray8": "u1", "Bgr24": "u1", "Gray16": "u2", "Bgr48": "u2"}
_DTYPES |= {"Gray32Float": "f4", "Bgr96Float": "f4"}
_MODES = (
    *("WideField", "LaserScanningConfocalMicroscopy", "SpinningDiskConfocal", "SlitScanConfocal"),
    *("MultiPhotonMicroscopy", "StructuredIllumination", "TotalInternalReflection", "SPIM"),
)
"""Those that OME spells alike."""


def read(path: Path) -> list[Picture]:
    file = library("pylibCZIrw.czi").CziReader(str(path))
    # Scenes may differ in depth, and indices need not start at 0, so the header's sizes won't do.
    found: dict[int | None, dict[tuple, str]] = defaultdict(dict)

    def note(_: int, block: Any) -> bool:
        place = block.coordinate.to_dict()
        found[place.pop("S", None)][tuple(place.items())] = block.pixelType.name
        return True

    file.enumerate_subblocks_subset(note, only_layer0=True)
    metadata = ElementTree.fromstring(file.raw_metadata)
    names = {x.get("Index"): x.get("Name") for x in metadata.iterfind(".//S/Scenes/Scene")}
    shared, scenes = _acquisition(metadata), []
    for index in sorted(found, key=lambda index: index or 0):
        name = names.get(str(index), f"S{index}" if len(found) > 1 else None)
        scenes.append(_scene(file, index, found[index], replace(shared, name=name)))
    expected = sum(math.prod(scene.sizes.values()) for scene in scenes)
    note_missing(path, sum(map(len, found.values())), expected)
    return pictures_of(scenes)


def _scene(file: Any, index: int | None, planes: dict[tuple, str], about: Acquisition) -> Scene:
    places, kinds = [dict(place) for place in planes], set(planes.values())
    if not kinds <= _DTYPES.keys() or len({kind[:3] for kind in kinds}) > 1:
        raise InputError(f"its pixels, {' and '.join(sorted(kinds))}, are not all grey or all RGB")
    axes = sorted(places[0], key="TCZ".find)
    indices = {axis: sorted({place[axis] for place in places}) for axis in axes}
    kind_of = {place.get("C"): kind for place, kind in zip(places, planes.values(), strict=True)}
    if index is None:
        box = file.total_bounding_rectangle_no_pyramid
    else:
        box = file.scenes_bounding_rectangle_no_pyramid[index]

    def read_plane(place: Place) -> Array:
        plane = {axis: indices[axis][at] for axis, at in place.items()}
        return file.read(box, plane, index, pixel_type=kind_of[plane.get("C")])[..., ::-1]

    return Scene(
        {axis: len(each) for axis, each in indices.items()},
        (box.h, box.w, 3 if min(kinds).startswith("Bgr") else 1),
        np.result_type(*(_DTYPES[kind] for kind in kinds)),
        read_plane,
        replace(about, channels=tuple(map(about.channel, indices.get("C", [0])))),
    )


def _acquisition(root: ElementTree.Element) -> Acquisition:
    image, scaling = "Metadata/Information/Image", "Metadata/Scaling/Items"
    used = [each.get("Id") for each in root.iterfind(f"{image}/ObjectiveSettings/ObjectiveRef")]
    objectives = root.findall("Metadata/Information/Instrument/Objectives/Objective")
    if len(objectives) > 1:
        objectives = [each for each in objectives if each.get("Id") in used]
    objective = objectives[0] if objectives else ElementTree.Element("Objective")
    immersion = positive(root.findtext(f"{image}/ObjectiveSettings/RefractiveIndex"))
    return Acquisition(
        None,
        tuple(micrometres(root.findtext(f"{scaling}/*[@Id='{x}']/Value"), "m") for x in "ZYX"),
        positive(root.findtext(f"{image}/Dimensions/T/Positions/Interval/Increment")),
        positive(objective.findtext("LensNA")),
        immersion or positive(objective.findtext("ImmersionRefractiveIndex")),
        tuple(map(_channel, root.iterfind(f"{image}/Dimensions/Channels/Channel"))),
    )


def _channel(element: ElementTree.Element) -> Channel:
    mode = element.findtext("AcquisitionMode")
    return Channel(
        element.get("Name"),
        micrometres(element.findtext("EmissionWavelength"), "nm"),
        mode if mode in _MODES else mode and "Other",
        hex_colour(element.findtext("Color")),
    )
