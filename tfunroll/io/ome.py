"""OME-XML: reading it, composing it, and keeping it true of a file's new pixels."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any
from xml.dom import minidom
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from tfunroll.errors import InputError
from tfunroll.io.acquisition import (
    IMMERSIONS,
    Acquisition,
    Channel,
    micrometres,
    positive,
    seconds,
)
from tfunroll.io.picture import Layout, Picture

DTYPES = ("int8", "int16", "int32", "uint8", "uint16", "uint32", "float32", "float64")
_SCHEMA = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@lru_cache(1)  # Every scene of a file asks.
def acquisitions(xml: str) -> list[Acquisition]:
    """One for each Image."""
    root = ElementTree.fromstring(xml)
    objectives = {each.get("ID"): each for each in root.iterfind("{*}Instrument/{*}Objective")}
    return [_acquisition(image, objectives) for image in root.iterfind("{*}Image")]


def scene_count(picture: Picture) -> int:
    """Of the file that the picture came from."""
    xml = picture.tiff_options.get("ome_xml")
    return len(acquisitions(xml)) if xml else 1


def plane_sizes(picture: Picture) -> dict[str, int] | None:
    """The picture's axes as some of T, C and Z, if they can be. Unnamed ones take what is free."""
    if not (layout := picture.fitting_layout):
        return {"Z": len(picture.pixels)}
    free, sizes = [name for name in "TZ" if name not in layout.plane_axes], {}
    for name, size in zip(layout.plane_axes[::-1], layout.plane_shape[::-1], strict=True):
        if name in "TCZ" and name not in sizes:
            sizes[name] = size
        elif size > 1 and not free:
            return None
        elif size > 1:
            sizes[free.pop()] = size
    return dict(reversed(sizes.items()))


def described(scenes: Sequence[tuple[Picture, Acquisition]]) -> list[Picture]:
    """The pictures as the Images of one new document, with which they are written to a TIFF."""
    root, pictures = Element("OME", xmlns=_SCHEMA, Creator="tfunroll"), []
    for index, (_, acquisition) in enumerate(scenes):
        if acquisition.numerical_aperture or acquisition.immersion_index:
            instrument = _add(root, "Instrument", ID=f"Instrument:{index}")
            aperture = acquisition.numerical_aperture
            _add(instrument, "Objective", ID=f"Objective:{index}", LensNA=aperture)
    for index, (picture, acquisition) in enumerate(scenes):
        if (sizes := plane_sizes(picture)) is None:
            raise InputError("a new OME-TIFF has no axes other than time, channel and depth")
        samples = picture.pixels.shape[-1] + (picture.alpha is not None)
        layout = Layout.of(sizes, (*picture.pixels.shape[1:3], samples))
        _add_image(root, index, sizes, picture, acquisition)
        pictures.append(replace(picture, layout=layout))
    xml = _NOT_XML.sub(" ", ElementTree.tostring(root, encoding="unicode"))
    return [
        replace(picture, tiff_options={"ome_xml": xml, "ome_image": index})
        for index, picture in enumerate(pictures)
    ]


def updated(pictures: Sequence[Picture], page_counts: Sequence[int]) -> bytes:
    """The pictures' document for a new file, whose pages are in order and under another name."""
    document = minidom.parseString(pictures[0].tiff_options["ome_xml"])
    root: Any = document.documentElement
    images = dict(enumerate(node for node in root.childNodes if node.localName == "Image"))
    start = 0
    for picture, count in zip(pictures, page_counts, strict=True):
        image = images.pop(picture.tiff_options.get("ome_image", 0))
        _update_pixels(image.getElementsByTagNameNS("*", "Pixels")[0], picture, start, count)
        start += count
    for image in images.values():
        root.removeChild(image)
    if root.hasAttribute("UUID"):
        root.removeAttribute("UUID")
    return document.toxml(encoding="UTF-8")


def _update_pixels(pixels: Any, picture: Picture, start: int, count: int) -> None:
    _, height, width, _ = picture.pixels.shape
    changes: dict[str, Any] = {"SizeY": height, "SizeX": width, "BigEndian": "false"}
    if pixels.getAttribute("Type") != (kind := _type_of(picture)):
        changes |= {"Type": kind, "SignificantBits": 8 * picture.pixels.dtype.itemsize}
    for name, value in changes.items():
        pixels.setAttribute(name, str(value))
    for index, old in enumerate(pixels.getElementsByTagNameNS("*", "TiffData")):
        if index == 0:
            new = pixels.ownerDocument.createElementNS(old.namespaceURI, old.tagName)
            new.setAttribute("IFD", str(start))
            new.setAttribute("PlaneCount", str(count))
            pixels.insertBefore(new, old)
        pixels.removeChild(old)


def _type_of(picture: Picture) -> str:
    name = picture.pixels.dtype.name
    return {"float32": "float", "float64": "double"}.get(name, name)


def _acquisition(image: Element, objectives: dict[str | None, Element]) -> Acquisition:
    pixels, settings = (_attributes(image.find(x)) for x in ("{*}Pixels", "{*}ObjectiveSettings"))
    only = next(iter(objectives.values())) if len(objectives) == 1 else None
    objective = _attributes(objectives.get(settings.get("ID"), only))
    immersion = IMMERSIONS.get(objective.get("Immersion", "").lower())
    return Acquisition(
        image.get("Name"),
        tuple(_length(pixels, f"PhysicalSize{axis}", "µm") for axis in "ZYX"),
        seconds(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s")),
        positive(objective.get("LensNA")),
        positive(settings.get("RefractiveIndex")) or immersion,
        tuple(_channel(each.attrib) for each in image.iterfind("{*}Pixels/{*}Channel")),
    )


def _channel(given: dict[str, str]) -> Channel:
    rgba = given.get("Color", "")
    return Channel(
        given.get("Name"),
        _length(given, "EmissionWavelength", "nm"),
        given.get("AcquisitionMode"),
        int(rgba) >> 8 & 0xFFFFFF if re.fullmatch(r"-?\d+", rgba) else None,
    )


def _attributes(element: Element | None) -> dict[str, str]:
    return {} if element is None else element.attrib


def _length(given: dict[str, str], name: str, default_unit: str) -> float | None:
    return micrometres(given.get(name), given.get(f"{name}Unit", default_unit))


def _add_image(
    root: Element, index: int, sizes: dict[str, int], picture: Picture, acquisition: Acquisition
) -> None:
    image = _add(root, "Image", ID=f"Image:{index}", Name=acquisition.name)
    if acquisition.numerical_aperture or acquisition.immersion_index:
        _add(image, "InstrumentRef", ID=f"Instrument:{index}")
        immersion = acquisition.immersion_index
        _add(image, "ObjectiveSettings", ID=f"Objective:{index}", RefractiveIndex=immersion)
    _, height, width, samples = picture.pixels.shape
    samples += picture.alpha is not None
    counts = {"X": width, "Y": height} | dict(reversed(sizes.items()))
    counts |= {name: 1 for name in "ZCT" if name not in counts}
    scale: dict[str, Any] = {}
    for axis, size in zip("ZYX", acquisition.voxel_size, strict=True):
        scale |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": size and "µm"}
    pixels = _add(
        image,
        "Pixels",
        ID=f"Pixels:{index}",
        DimensionOrder="".join(counts),
        Type=_type_of(picture),
        Interleaved="true" if samples > 1 else None,
        TimeIncrement=acquisition.interval,
        **{f"Size{axis}": n * samples if axis == "C" else n for axis, n in counts.items()},
        **scale,
    )
    for at in range(counts["C"]):
        channel = acquisition.channel(at)
        rgb = channel.colour if samples == 1 else None
        _add(
            pixels,
            "Channel",
            ID=f"Channel:{index}:{at}",
            Name=channel.name,
            SamplesPerPixel=samples,
            AcquisitionMode=channel.mode,
            EmissionWavelength=positive(channel.wavelength, 1000),
            # RGBA, as a signed integer.
            Color=None if rgb is None else (rgb << 8 | 0xFF) - (rgb >> 23 << 32),
        )
    _add(pixels, "TiffData", PlaneCount=math.prod(sizes.values()))


def _add(parent: Element, tag: str, **attributes: Any) -> Element:
    known = {name: str(value) for name, value in attributes.items() if value is not None}
    return ElementTree.SubElement(parent, tag, known)
