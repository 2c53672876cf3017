"""Leica LIF, through liffile."""

import logging
import weakref
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from tfunroll.errors import InputError
from tfunroll.io.acquisition import Acquisition, Channel, micrometres, positive, seconds
from tfunroll.io.extra import library
from tfunroll.io.microscopy.scenes import Place, Scene, pictures_of
from tfunroll.io.picture import Picture
from tfunroll.types import Array

log = logging.getLogger(__name__)

_AXES = {"1": "X", "2": "Y", "3": "Z", "4": "T"}
_COLOURS = {"Red": 0xFF0000, "Green": 0x00FF00, "Blue": 0x0000FF, "Gray": 0xFFFFFF}
_COLOURS |= {"Cyan": 0x00FFFF, "Magenta": 0xFF00FF, "Yellow": 0xFFFF00}
_CONFOCAL, _CAMERA = "ATLConfocalSettingDefinition", "ATLCameraSettingDefinition"


class _Open:
    """Keeps the file open for as long as a plane may be read."""

    def __init__(self, path: Path) -> None:
        self.file = library("liffile").LifFile(path)
        weakref.finalize(self, self.file.close)


def read(path: Path) -> list[Picture]:
    opened, scenes = _Open(path), []
    # liffile's own list is keyed by name, and so has only the last of those that share one.
    for element in opened.file.xml_element.iterfind(".//Element"):
        name = element.get("Name", "")
        if element.find("Data/SingleMoleculeDetection[@IsImage='true']") is not None:
            log.warning("%s: %s is left out, as it is a list of photons", path, name)
        elif element.find("Data/Image") is not None:
            image = library("liffile").LifImage(opened.file, element, name)
            if len(image.frames.frame_sizes.keys() - {"S"}) == 2 and image.memory_block.size:
                scenes.append(_scene(opened, image))
            else:
                log.warning("%s: %s is left out, as it has no planes", path, name)
    return pictures_of(scenes)


def _scene(opened: _Open, image: Any) -> Scene:
    frame = dict(image.frames.frame_sizes)
    sizes = {axis: size for axis, size in image.sizes.items() if axis not in frame}
    if any(axis.startswith("C") and axis != "C" for axis in sizes):
        raise InputError(f"the channels of {image.path} lie along several axes")
    samples = frame.pop("S", 1)
    height, width = frame.values()

    # In an xz scan the rows are depths, and y counts the planes.
    names = {"Z" if axis == "Y" and "Z" not in sizes else axis: axis for axis in sizes}
    # `frame` overlooks the padding that ends a colour camera's rows.
    is_padded = samples > 1 and image.memory_block.size > image.nbytes

    def read_plane(place: Place, _: _Open = opened) -> Array:
        stored = {axis: place[name] for name, axis in names.items()}
        return image.asarray()[tuple(stored.values())] if is_padded else image.frame(**stored)

    return Scene(
        {name: sizes[axis] for name, axis in names.items()},
        (height, width, samples),
        image.frames.dtype,
        read_plane,
        _acquisition(image, (names.get("Z", "Z"), *frame), sizes.get("C", 1)),
    )


def _acquisition(image: Any, axes: tuple[str, ...], count: int) -> Acquisition:
    data, steps = image.xml_element.find("Data/Image"), {}
    for axis in data.iterfind("ImageDescription/Dimensions/DimensionDescription"):
        # The length runs from the first sample to the last, and is negative for a stack upwards.
        if gaps := int(axis.get("NumberOfElements")) - 1:
            steps[_AXES.get(axis.get("DimID"))] = (
                abs(float(axis.get("Length"))) / gaps,
                axis.get("Unit"),
            )
    settings = [*data.iter(_CONFOCAL), *data.iter(_CAMERA)]

    def setting(name: str) -> float | None:
        return next(filter(None, (positive(each.get(name)) for each in settings)), None)

    return Acquisition(
        image.path,
        tuple(micrometres(*steps.get(axis, (0, ""))) for axis in axes),
        seconds(*steps.get("T", (0, ""))),
        setting("NumericalAperture"),
        setting("RefractionIndex"),
        _channels(data, count),
    )


def _channels(data: Element, count: int) -> tuple[Channel, ...]:
    """The file does not tie detectors to channels, so they are used only if the counts agree."""
    mode: str | None
    if data.find(f".//{_CONFOCAL}") is not None:
        mode, found = "LaserScanningConfocalMicroscopy", _detected_bands(data)
    else:
        mode = None if data.find(f".//{_CAMERA}") is None else "WideField"
        infos = data.iterfind(f"Attachment/{_CAMERA}/*/WideFieldChannelInfo")
        found = [
            (x.get("UserDefName") or x.get("FluoCubeName"), x.get("EmissionWavelength"))
            for x in infos
        ]
    described = data.iterfind("ImageDescription/Channels/ChannelDescription")
    tables = [
        x.get("LUTName", "") for x in sorted(described, key=lambda x: int(x.attrib["BytesInc"]))
    ]
    if len(found) != count:
        found = [(None, None)] * count
    return tuple(
        Channel(name or table or None, micrometres(wavelength, "nm"), mode, _COLOURS.get(table))
        for (name, wavelength), table in zip(
            found, tables if len(tables) == count else [""] * count, strict=True
        )
    )


def _detected_bands(data: Element) -> list[tuple[str | None, Any]]:
    """The dye and the middle of the band of each active detector, in the order of the scans."""
    scans = data.findall(f".//LDM_Block_Sequential_List/{_CONFOCAL}")
    main = data.findall(f"Attachment/{_CONFOCAL}")[:1]
    found = []
    for scan in scans or main:
        bands = {x.get("Channel"): x for each in (*main, scan) for x in each.iter("MultiBand")}
        for detector in scan.iterfind(".//Detector[@IsActive='1']"):
            band = bands.get(detector.get("Channel"), Element("MultiBand"))
            left, right = (positive(band.get(end)) for end in ("LeftWorld", "RightWorld"))
            dye = band.get("DyeName", "").removeprefix("Leica/")
            found.append((dye or None, left and right and (left + right) / 2))
    return found
