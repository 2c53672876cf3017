"""TIFF, with its ImageJ and OME dialects."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from tfunroll.errors import InputError
from tfunroll.io import lazy, ome
from tfunroll.io.calibration import acquisition_of
from tfunroll.io.picture import Layout, Picture, check_size, split_alpha, swaps_sides, turn_upright

CLASSIC_BYTES = 2**32 - 2**25
"""What a TIFF holds without 64-bit offsets, which not every program reads."""
_GDAL_NODATA = 42113
_CHANNELS = {"MINISWHITE": 1, "MINISBLACK": 1, "PALETTE": 1, "RGB": 3, "SEPARATED": 4}
_UNITS_PER_INCH = {RESUNIT.INCH: 1.0, RESUNIT.CENTIMETER: 2.54}
# tifffile derives these from the array that it is given.
_DERIVED_KEYS = {"shape", "truncated", "ImageJ", "images", "channels", "slices", "frames"}


def read(path: Path) -> list[Picture]:
    """One picture, or one for each OME image, or if the pages are unlike, one for each page."""
    # Without is_uniform=False, tifffile takes a few pages as proof that all of them are alike.
    with tifffile.TiffFile(path, is_uniform=False, is_mmstack=False) as file:
        groups = _groups(file)
        large = sum(part.size for parts in groups for part in parts) > lazy.IN_MEMORY
        left = [large and _has_plain_planes(parts[0]) for parts in groups]
        loaded = [
            x.size
            for parts, is_left in zip(groups, left, strict=True)
            for x in parts
            if not is_left
        ]
        check_size((sum(loaded) if loaded else 1,))
        return [_picture(file, *each) for each in zip(groups, left, strict=True)]


def write(path: Path, *pictures: Picture) -> None:
    """A picture stays OME unless its planes have changed in number, or OME lacks its type."""
    if all(
        "ome_xml" in x.tiff_options and x.fitting_layout and x.pixels.dtype.name in ome.DTYPES
        for x in pictures
    ):
        write_ome(path, *pictures)
    else:
        _write(path, [_stored(picture) for picture in pictures])


def write_ome(path: Path, *pictures: Picture) -> None:
    """With the pictures' own OME-XML if they share one that fits, or else with a new one."""
    documents = {x.fitting_layout and x.tiff_options.get("ome_xml") for x in pictures}
    images = {x.tiff_options.get("ome_image") for x in pictures}
    if len(documents) > 1 or None in documents or len(images) < len(pictures):
        pictures = tuple(ome.described([(x, acquisition_of(x)) for x in pictures]))
    forms = [_stored(picture) for picture in pictures]
    for _, options in forms:
        options |= {"description": None, "metadata": None}
    forms[0][1]["description"] = ome.updated(pictures, list(map(_page_count, pictures)))
    _write(path, forms)


def _write(path: Path, forms: list[tuple[Any, dict[str, Any]]]) -> None:
    imagej = forms[0][1].pop("imagej", False)
    large = sum(_bytes_needed(options) for _, options in forms) > CLASSIC_BYTES
    with tifffile.TiffWriter(path, bigtiff=large and not imagej, imagej=imagej, ome=False) as file:
        for data, options in forms:
            # Past 4 GB, ImageJ's own files describe only their first page.
            file.write(data, truncate=large and imagej, **options)


def _bytes_needed(options: dict[str, Any]) -> int:
    """With room for the pages' tags, which add up in a long series of small frames."""
    shape = options["shape"]
    pages = math.prod(shape[: -3 if shape[-1] <= 4 else -2])
    return math.prod(shape) * options["dtype"].itemsize + 256 * pages


def _page_count(picture: Picture) -> int:
    assert picture.layout
    # Grey channels may be stored as the samples of one page.
    return math.prod(
        n
        for axis, n in zip(picture.layout.plane_axes, picture.layout.plane_shape, strict=True)
        if axis != "S"
    )


def _has_plain_planes(series: tifffile.TiffPageSeries) -> bool:
    """Whether each page is one plane, whose samples are pixels as they stand."""
    page = series.keyframe
    photometric = _photometric(page)
    return (
        page.axes in ("YX", "YXS", "SYX")
        and series.axes.endswith(page.axes)
        and series.shape[-page.ndim :] == page.shape
        and page.samplesperpixel == _CHANNELS[photometric]
        and not _is_indexed(series)
        and page.tags.valueof("Orientation", 1) == 1
        and page.dtype is not None
        and page.bitspersample not in (1, 2, 4)
    )


def _is_indexed(series: tifffile.TiffPageSeries) -> bool:
    # In a microscope's file a palette only tints the display; the values are measurements.
    return _photometric(series.keyframe) == "PALETTE" and series.kind not in ("imagej", "ome")


def _left_on_disk(file: tifffile.TiffFile, parts: list[tifffile.TiffPageSeries]) -> Any:
    page: Any = parts[0].keyframe
    count = parts[0].size // page.size

    def read_plane(index: int) -> np.ndarray:
        series, at = parts[index // count], index % count
        file.filehandle.open()
        try:
            if series.dataoffset is None:
                plane = _whole(series[at]).asarray(maxworkers=1)
            else:  # It may have no page but its first.
                dtype = page.dtype.newbyteorder(file.byteorder)
                plane = file.filehandle.read_array(
                    dtype, page.size, series.dataoffset + at * page.nbytes
                )
        finally:
            file.filehandle.close()
        plane = plane.reshape(page.shape)
        return np.moveaxis(plane, 0, -1) if page.axes == "SYX" else plane

    shape = len(parts) * count, page.imagelength, page.imagewidth, page.samplesperpixel
    return lazy.on_disk(shape, page.dtype, read_plane)


def _picture(file: tifffile.TiffFile, parts: list[tifffile.TiffPageSeries], left: bool) -> Picture:
    series, page = parts[0], parts[0].keyframe
    photometric = _photometric(page)
    has_alpha = _has_alpha(page, _CHANNELS[photometric])
    indexed = _is_indexed(series)
    if indexed and has_alpha:
        raise InputError("a TIFF palette with alpha is not supported; save it as RGBA")
    shape = (len(parts),) * (len(parts) > 1) + series.shape + (3,) * indexed
    axes = "I" * (len(parts) > 1) + series.axes + "S" * indexed
    colour = indexed or has_alpha or _CHANNELS[photometric] > 1
    if "Y" not in axes or "X" not in axes or (colour and not {"S", "C"} & set(axes)):
        raise InputError(f"its axes, {axes}, do not describe an image")
    colour_axis = axes.rindex("S" if "S" in axes else "C") if colour else None
    layout = Layout(axes, shape, colour_axis)
    orientation = page.tags.valueof("Orientation", 1)
    if left:
        pixels, alpha = _left_on_disk(file, parts), None
    else:
        check_size(shape)
        arrays = [_decode(part, indexed) for part in parts]
        planes = layout.to_planes(arrays[0] if len(arrays) == 1 else np.stack(arrays))
        pixels, alpha = split_alpha(turn_upright(planes, orientation), has_alpha)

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


def _stored(picture: Picture) -> tuple[Any, dict[str, Any]]:
    """The array in the file's layout, or its pages one by one, and tifffile's options for it."""
    samples, channels = picture.samples, picture.pixels.shape[-1]
    grey = "miniswhite" if picture.min_is_white else "minisblack"
    options: dict[str, Any] = {"photometric": {1: grey, 3: "rgb", 4: "separated"}[channels]}
    if picture.dpi:
        options |= {"resolution": picture.dpi, "resolutionunit": RESUNIT.INCH}
    if picture.alpha is not None:
        kind = "assocalpha" if picture.premultiplied else "unassalpha"
        options |= {"planarconfig": "contig", "extrasamples": [kind]}
    if layout := picture.fitting_layout:
        options |= picture.tiff_options
    else:
        layout = Layout.of({"I": len(samples)} if len(samples) > 1 else {}, samples.shape[1:])
    data, shape = _arranged(samples, layout)
    axes, dtype = layout.axes, samples.dtype
    if dtype != np.uint8:
        options.pop("colormap", None)
    elif "colormap" in options:
        options["photometric"] = "palette"
    imagej_types = ("uint8",) if "S" in axes else ("uint8", "uint16", "int16", "float32")
    if "imagej" in options and dtype.name not in imagej_types:
        del options["imagej"], options["metadata"]  # ImageJ has no other types.
    if picture.nodata is not None:
        code = str(float(picture.nodata)).removesuffix(".0")
        options["extratags"] = [(_GDAL_NODATA, "s", 0, code, False)]
    options = {key: value for key, value in options.items() if not key.startswith("ome_")}
    options["metadata"] = options.get("metadata", {}) | {"axes": axes}
    return data, options | {"iccprofile": picture.icc_profile, "shape": shape, "dtype": dtype}


def _arranged(samples: Any, layout: Layout) -> tuple[Any, tuple[int, ...]]:
    if isinstance(samples, lazy.Planes) and layout.axes.startswith(layout.plane_axes):
        count = len(layout.plane_axes)
        colour = None if layout.colour_axis is None else layout.colour_axis - count
        page = Layout(layout.axes[count:], layout.shape[count:], colour)
        shape = *layout.plane_shape, *page.from_planes(samples[0][None]).shape
        return (page.from_planes(plane[None]) for plane in samples), shape
    array = layout.from_planes(np.asarray(samples))
    return array, array.shape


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
    # tifffile passes over an Image that has no planes, and then the rest cannot be matched.
    is_ome = all(part.kind == "ome" for part in parts) and len(parts) == len(file.series)
    if is_ome and len(parts) == len(ome.acquisitions(str(file.ome_metadata))):
        return [[part] for part in parts]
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
    pages = [_whole(page) for page in series]
    if indexed:
        colours = [_palette(page.aspage())[page.asarray().astype(np.uint16)] for page in pages]
        return np.reshape(colours, (*series.shape, 3))
    # One worker keeps tifffile's complaints on this thread, where they are collected.
    array, bits = series.asarray(maxworkers=1), series.keyframe.bitspersample
    return array.astype(np.uint8) * (255 // (2**bits - 1)) if bits in (1, 2, 4) else array


def _whole(page: Any) -> Any:
    # Some decoders pad a short strip without complaint.
    end = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True)))
    if page.keyframe.compression != 1 and end > page.parent.filehandle.size:
        raise InputError("it is truncated")
    return page


def _palette(page: Any) -> np.ndarray:
    # Entries should be 16-bit, but some programs write 8-bit ones.
    return (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)


def _dialect_options(file: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> dict[str, Any]:
    if series.kind == "ome":
        index = next(
            at for at, each in enumerate(file.series) if any(x is series for x in each.levels)
        )
        return {"ome_xml": file.ome_metadata, "ome_image": index}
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
