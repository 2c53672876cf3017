"""By how much a picture can be enlarged, and what becomes of its alpha and its pixel size."""

import re
from dataclasses import replace

import numpy as np
import scipy.ndimage
from PIL import ExifTags, Image
from skimage.transform import rescale

from tfunroll.errors import InputError
from tfunroll.io.picture import Picture
from tfunroll.types import Array

FACTORS = (2, 3, 4)
METHODS = ("bicubic", "box")


def check_downsampling(factor: float, method: str) -> None:
    if factor not in FACTORS:
        raise InputError(f"the factor must be 2, 3 or 4, not {factor}")
    if method not in METHODS:
        raise InputError(f"downsampling must be bicubic or box, not {method!r}")


def visible_colours(picture: Picture) -> Array:
    """The pixels, with the nearest visible colour wherever they are transparent.

    What an editor left there is arbitrary, and would otherwise tint the edges.
    """
    if picture.alpha is None:
        return picture.pixels
    pixels = picture.pixels.copy()
    for page, alpha in zip(pixels, picture.alpha[..., 0], strict=True):
        if alpha.any() and not alpha.all():
            _, nearest = scipy.ndimage.distance_transform_edt(alpha == 0, return_indices=True)
            page[...] = page[tuple(nearest)]
    return pixels


def enlarged(picture: Picture, pixels: Array) -> Picture:
    """`picture` with more pixels, which its resolution, OME-XML and EXIF describe as smaller."""
    factor = pixels.shape[1] // picture.pixels.shape[1]
    options = dict(picture.tiff_options)
    if "resolution" in options:
        options["resolution"] = tuple(factor * each for each in options["resolution"])
    if "ome_xml" in options:
        options["ome_xml"] = re.sub(
            r"""(PhysicalSize[XY]\s*=\s*["'])([\d.eE+-]+)""",
            lambda size: f"{size[1]}{float(size[2]) / factor}",
            options["ome_xml"],
        )
    return replace(
        picture,
        pixels=pixels,
        alpha=None if picture.alpha is None else _enlarged_alpha(picture.alpha, factor),
        dpi=picture.dpi and (factor * picture.dpi[0], factor * picture.dpi[1]),
        exif=picture.exif and _enlarged_exif(picture.exif, factor),
        tiff_options=options,
    )


def _enlarged_alpha(alpha: Array, factor: int) -> Array:
    """Linear interpolation, which never overshoots and keeps opaque regions exactly opaque."""
    planes = rescale(
        alpha[..., 0], factor, order=1, mode="edge", preserve_range=True, channel_axis=0
    )
    return (planes if alpha.dtype.kind == "f" else np.rint(planes)).astype(alpha.dtype)[..., None]


def _enlarged_exif(data: bytes, factor: int) -> bytes:
    exif, tag = Image.Exif(), ExifTags.Base
    exif.load(data)
    resolutions = (
        *(tag.XResolution, tag.FocalPlaneXResolution, tag.ExifImageWidth),
        *(tag.YResolution, tag.FocalPlaneYResolution, tag.ExifImageHeight),
    )
    for directory in (exif, exif.get_ifd(ExifTags.IFD.Exif)):
        for key in resolutions:
            if key in directory:
                directory[key] = directory[key] * factor
    return exif.tobytes()
