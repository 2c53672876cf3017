"""TIFF, with its ImageJ and OME dialects."""

import re
from pathlib import Path
from typing import Any
from xml.dom import minidom

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from tfunroll.errors import InputError
from tfunroll.io.picture import Layout, Picture, check_size, split_alpha, swaps_sides, turn_upright

CLASSIC_BYTES = 2**32 - 2**25
"""What a TIFF holds without 64-bit offsets, which not every program reads."""
_GDAL_NODATA = 42113
_CHANNELS = {"MINISWHITE": 1, "MINISBLACK": 1, "PALETTE": 1, "RGB": 3, "SEPARATED": 4}
_UNITS_PER_INCH = {RESUNIT.INCH: 1.0, RESUNIT.CENTIMETER: 2.54}
# tifffile derives these from the array that it is given.
_DERIVED_KEYS = {"shape", "truncated", "ImageJ", "images", "channels", "slices", "frames"}


def read(path: Path) -> list[Picture]:
    """One picture, or if the pages are unlike, one for each."""
    # Without is_uniform=False, tifffile takes a few pages as proof that all of them are alike.
    with tifffile.TiffFile(path, is_uniform=False, is_mmstack=False) as file:
        groups = _groups(file)
        check_size((sum(part.size for parts in groups for part in parts),))
        return [_picture(file, parts) for parts in groups]


def write(path: Path, *pictures: Picture) -> None:
    forms = [_stored(picture) for picture in pictures]
    imagej = forms[0][1].pop("imagej", False)
    large = sum(array.nbytes for array, _ in forms) > CLASSIC_BYTES
    with tifffile.TiffWriter(path, bigtiff=large and not imagej, imagej=imagej, ome=False) as file:
        for array, options in forms:
            file.write(array, **options)


def _picture(file: tifffile.TiffFile, parts: list[tifffile.TiffPageSeries]) -> Picture:
    series, page = parts[0], parts[0].keyframe
    photometric = _photometric(page)
    has_alpha = _has_alpha(page, _CHANNELS[photometric])
    # In a microscope's file a palette only tints the display; the values are measurements.
    indexed = photometric == "PALETTE" and series.kind not in ("imagej", "ome")
    if indexed and has_alpha:
        raise InputError("a TIFF palette with alpha is not supported; save it as RGBA")
    check_size((len(parts), *series.shape, 3 if indexed else 1))
    arrays = [_decode(part, indexed) for part in parts]
    array = arrays[0] if len(arrays) == 1 else np.stack(arrays)
    axes = "I" * (len(arrays) > 1) + series.axes + "S" * indexed
    colour = indexed or has_alpha or _CHANNELS[photometric] > 1
    if "Y" not in axes or "X" not in axes or (colour and not {"S", "C"} & set(axes)):
        raise InputError(f"its axes, {axes}, do not describe an image")
    colour_axis = axes.rindex("S" if "S" in axes else "C") if colour else None
    layout = Layout(axes, array.shape, colour_axis)
    orientation = page.tags.valueof("Orientation", 1)
    pixels, alpha = split_alpha(turn_upright(layout.to_planes(array), orientation), has_alpha)

    options = _dialect_options(file, series)
    if page.samplesperpixel > 1:
        options |= {"planarconfig": page.planarconfig, "extrasamples": page.extrasamples}
    if photometric == "PALETTE" and not indexed:
        options["colormap"] = page.colormap
    x, y = page.resolution[::-1] if swaps_sides(orientation) else page.resolution
    dpi = None
    if "XResolution" in page.tags and x > 0 and y > 0:
        options |= {"resolution": (x, y), "resolutionunit": page.resolutionunit}
        if scale := _UNITS_PER_INCH.get(RESUNIT(page.resolutionunit)):
            dpi = x * scale, y * scale
    return Picture(
        pixels,
        alpha,
        icc_profile=page.iccprofile,
        dpi=dpi,
        min_is_white=photometric == "MINISWHITE",
        premultiplied=EXTRASAMPLE.ASSOCALPHA in page.extrasamples,
        layout=layout,
        tiff_options=options,
        # A palette's code is an index, which means nothing among the colours.
        nodata=None if indexed else _nodata(page),
    )


def _nodata(page: tifffile.TiffPage) -> float | None:
    # tifffile's own `nodata` is 0 both for a code of 0 and for none.
    try:
        return float(str(page.tags.valueof(_GDAL_NODATA)).replace(",", "."))
    except ValueError:
        return None


def _stored(picture: Picture) -> tuple[np.ndarray, dict[str, Any]]:
    """The array in the file's layout, and tifffile's options for it."""
    samples, channels = picture.samples, picture.pixels.shape[-1]
    grey = "miniswhite" if picture.min_is_white else "minisblack"
    options: dict[str, Any] = {"photometric": {1: grey, 3: "rgb", 4: "separated"}[channels]}
    if picture.dpi:
        options |= {"resolution": picture.dpi, "resolutionunit": RESUNIT.INCH}
    if picture.alpha is not None:
        kind = "assocalpha" if picture.premultiplied else "unassalpha"
        options |= {"planarconfig": "contig", "extrasamples": [kind]}
    if layout := picture.fitting_layout:
        array, axes = layout.from_planes(samples), layout.axes
        options |= picture.tiff_options
    else:
        single = tuple(axis for axis in (0, 3) if samples.shape[axis] == 1)
        array, axes = samples.squeeze(single), "".join(np.delete(list("IYXS"), single))
    if array.dtype != np.uint8:
        options.pop("colormap", None)
    elif "colormap" in options:
        options["photometric"] = "palette"
    imagej_types = ("uint8",) if "S" in axes else ("uint8", "uint16", "int16", "float32")
    if "imagej" in options and array.dtype.name not in imagej_types:
        del options["imagej"], options["metadata"]  # ImageJ has no other types.
    if picture.nodata is not None:
        code = str(float(picture.nodata)).removesuffix(".0")
        options["extratags"] = [(_GDAL_NODATA, "s", 0, code, False)]
    if ome_xml := options.pop("ome_xml", None):
        options |= {"description": _update_ome(ome_xml, samples), "metadata": None}
    else:
        options["metadata"] = options.get("metadata", {}) | {"axes": axes}
    return array, options | {"iccprofile": picture.icc_profile}


def _groups(file: tifffile.TiffFile) -> list[list[tifffile.TiffPageSeries]]:
    """The series that make up each picture. Thumbnails and pyramids are left out."""
    levels = [level for series in file.series for level in series.levels]
    parts = [level for level in levels if not level.keyframe.is_reduced] or levels
    if not parts:
        raise InputError("it holds no image")
    if any(part.is_multifile or any(page is None for page in part) for part in parts):
        raise InputError("some of its planes are missing or in other files; save it as one file")
    forms = {(part.shape, part.axes, part.dtype, part.keyframe.photometric) for part in parts}
    # Pages that were appended one by one each come as a series.
    appended = all(p.kind == "shaped" or (p.kind == "generic" and len(p) == 1) for p in parts)
    if len(parts) == 1 or (len(forms) == 1 and appended):
        return [parts]
    # A series can be stored behind a single page, and would lose its other planes.
    if any(part.kind not in ("shaped", "generic") or part.is_truncated for part in parts):
        raise InputError("it holds several series; save each as its own file")
    pages = (page.aspage() for page in file.pages)
    return [[tifffile.TiffPageSeries([page])] for page in pages if not page.is_reduced]


def _photometric(page: tifffile.TiffPage) -> str:
    if "PhotometricInterpretation" not in page.tags:
        return "MINISBLACK"
    name = PHOTOMETRIC(page.photometric).name
    if name == "YCBCR" and page.compression == tifffile.COMPRESSION.JPEG:
        return "RGB"  # The JPEG decoder converts it.
    if name not in _CHANNELS:
        raise InputError(f"the colour space {name} is not supported; save it as grey, RGB or CMYK")
    return name


def _has_alpha(page: tifffile.TiffPage, channels: int) -> bool:
    extra = page.samplesperpixel - channels
    if channels == 1 and not any(page.extrasamples):
        return False  # Extra grey samples that are not marked as alpha are channels to restore.
    if extra not in (0, 1):
        raise InputError(f"it has {page.samplesperpixel} samples for {channels} colours and alpha")
    return extra == 1


def _decode(series: tifffile.TiffPageSeries, indexed: bool) -> np.ndarray:
    pages: list[Any] = list(series)
    for page in pages:
        # Some decoders pad a short strip without complaint.
        end = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True)))
        if series.keyframe.compression != 1 and end > page.parent.filehandle.size:
            raise InputError("it is truncated")
    if indexed:
        colours = [_palette(page.aspage())[page.asarray().astype(np.uint16)] for page in pages]
        return np.reshape(colours, (*series.shape, 3))
    # One worker keeps tifffile's complaints on this thread, where they are collected.
    array, bits = series.asarray(maxworkers=1), series.keyframe.bitspersample
    return array.astype(np.uint8) * (255 // (2**bits - 1)) if bits in (1, 2, 4) else array


def _palette(page: Any) -> np.ndarray:
    # Entries should be 16-bit, but some programs write 8-bit ones.
    return (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)


def _dialect_options(file: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> dict[str, Any]:
    if series.kind == "ome":
        return {"ome_xml": file.ome_metadata}
    if series.kind == "imagej":
        metadata = {
            # Lower-case keys go in the description, which is ASCII with Java's escapes.
            key: re.sub(r"[^\0-\x7f]", lambda match: f"\\u{ord(match[0]):04X}", value)
            if key.islower() and isinstance(value, str)
            else value
            for key, value in _without_derived(file.imagej_metadata).items()
        }
        return {"imagej": True, "metadata": metadata}
    page, shaped = series.keyframe, file.shaped_metadata or [None]
    description = "" if page.description == page.shaped_description else page.description
    return {"description": description.encode() or None, "metadata": _without_derived(shaped[0])}


def _without_derived(metadata: dict[str, Any] | None) -> dict[str, Any]:
    return {key: value for key, value in (metadata or {}).items() if key not in _DERIVED_KEYS}


def _update_ome(xml: str, samples: np.ndarray) -> bytes:
    """Make OME-XML describe the new file, whose pages are in order and under another name."""
    document = minidom.parseString(xml)
    pixels = document.getElementsByTagNameNS("*", "Pixels")[0]
    kind = {"float32": "float", "float64": "double"}.get(samples.dtype.name, samples.dtype.name)
    changes = {"SizeY": samples.shape[1], "SizeX": samples.shape[2], "BigEndian": "false"}
    if pixels.getAttribute("Type") != kind:
        changes |= {"Type": kind, "SignificantBits": 8 * samples.itemsize}
    for name, value in changes.items():
        pixels.setAttribute(name, str(value))
    # A single empty TiffData element means every page, in order.
    for index, old in enumerate(pixels.getElementsByTagNameNS("*", "TiffData")):
        if index == 0:
            pixels.insertBefore(document.createElementNS(old.namespaceURI, old.tagName), old)
        pixels.removeChild(old)
    for root in document.getElementsByTagNameNS("*", "OME"):
        if root.hasAttribute("UUID"):
            root.removeAttribute("UUID")
    return document.toxml(encoding="UTF-8")
