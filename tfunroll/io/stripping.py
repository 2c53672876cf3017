"""Removing what a file says about who made it, where, when and with what."""

from dataclasses import replace
from functools import lru_cache
from typing import Any
from xml.dom import minidom

from tfunroll.io import nifti
from tfunroll.io.picture import Picture

_IMAGEJ_KEYS = {
    *("hyperstack", "mode", "min", "max", "Ranges", "LUTs"),
    *("unit", "yunit", "zunit", "spacing", "tunit", "finterval", "fps"),
    *("cf", "c0", "c1", "c2", "c3", "c4", "vunit"),
}
_OME_ATTRIBUTES = {
    "OME": ("xmlns", "xsi:"),
    "Image": ("ID",),
    "Pixels": (
        *("ID", "DimensionOrder", "Type", "SignificantBits", "Interleaved", "BigEndian"),
        *("Size", "PhysicalSize", "TimeIncrement"),
    ),
    "Channel": ("ID", "SamplesPerPixel", "Color"),
    "TiffData": (),
}
"""The elements that stay, and how the names of the attributes that stay begin."""


def stripped(picture: Picture) -> Picture:
    """Only what gives the pixels their meaning stays: colour, scale, axes and the no-data code."""
    options = dict(picture.tiff_options)
    options.pop("description", None)
    metadata = options.pop("metadata", {})
    if "imagej" in options:
        options["metadata"] = {key: x for key, x in metadata.items() if key in _IMAGEJ_KEYS}
    if "ome_xml" in options:
        options["ome_xml"] = _pruned_xml(options["ome_xml"])
    header = None if picture.nifti_header is None else nifti.geometry_only(picture.nifti_header)
    return replace(picture, exif=b"", tiff_options=options, nifti_header=header)


@lru_cache(1)  # Every scene of a file has the same.
def _pruned_xml(xml: str) -> str:
    return _pruned(minidom.parseString(xml).documentElement).toxml()


def _pruned(element: Any) -> Any:
    for name in list(element.attributes.keys()):
        if not name.startswith(("xmlns", *_OME_ATTRIBUTES[element.localName])):
            element.removeAttribute(name)
    for child in list(element.childNodes):
        if child.localName in _OME_ATTRIBUTES:
            _pruned(child)
        else:
            element.removeChild(child)
    return element
