"""NIfTI volumes as pictures. Values stay as stored, and the header is written back."""

import gzip
import math
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.acquisition import Acquisition, micrometres, seconds
from tfunroll.io.extra import library
from tfunroll.io.lazy import on_disk
from tfunroll.io.picture import Layout, Picture


def read(path: Path) -> list[Picture]:
    """The voxels in the file's order, in which the first index runs fastest: (t, k, j, i)."""
    nibabel = library("nibabel")
    image = nibabel.load(path, mmap=False)
    if not isinstance(image, nibabel.Nifti1Image) or image.ndim < 2:
        raise InputError("it does not hold an image or a volume")
    header, proxy = image.header, image.dataobj
    header.set_slope_inter(proxy.slope, proxy.inter)  # Loading takes them out.
    width, height, *others = image.shape
    count = math.prod(others)
    # Were it reopened, each read of a compressed file would start from its beginning.
    form = (width, height, count), proxy.dtype, proxy.offset
    stored = nibabel.arrayproxy.ArrayProxy(str(path), form, mmap=False, keep_file_open=True)
    pixels = on_disk((count, height, width, 1), proxy.dtype, lambda at: stored[..., at].T)
    axes = "XYZTQQQ"[: image.ndim][::-1]
    return [Picture(pixels, layout=Layout(axes, image.shape[::-1]), nifti_header=header)]


def write(path: Path, picture: Picture) -> None:
    header = picture.nifti_header.copy()
    header.set_data_dtype(picture.pixels.dtype)
    packed = path.suffix.lower() == ".gz"
    with (
        path.open("wb") as raw,
        gzip.GzipFile("", "wb", 1, raw, mtime=0) if packed else nullcontext(raw) as file,
    ):
        header.set_data_offset(0)  # To be worked out.
        header.write_to(file)
        file.write(bytes(header.get_data_offset() - file.tell()))
        for plane in picture.pixels:
            file.write(plane.astype(header.get_data_dtype()).tobytes())


def keeps_geometry(picture: Picture) -> bool:
    """Whether the picture came with a header that still describes its pixels."""
    if picture.nifti_header is None or picture.alpha is not None:
        return False
    width, height, *others = picture.nifti_header.get_data_shape()
    return picture.pixels.shape == (math.prod(others), height, width, 1)


def scaling(picture: Picture) -> tuple[float, float]:
    """The slope and the intercept that turn stored values into those that a viewer shows."""
    return (1.0, 0.0) if picture.nifti_header is None else picture.nifti_header.get_slope_inter()


def unit(picture: Picture) -> float:
    """Of a stored value, in those that a viewer shows, which options and figures are given in."""
    return abs(scaling(picture)[0])


def acquisition(picture: Picture) -> Acquisition:
    header = picture.nifti_header
    length, time = header.get_xyzt_units()
    x, y, z, interval = (*header.get_zooms(), None, None)[:4]
    sizes = [z, y, x]
    if picture.pixels.shape[2] != (width := header.get_data_shape()[0]):  # It was enlarged.
        sizes[1:] = (size * width / picture.pixels.shape[2] for size in (y, x))
    length = "mm" if length == "unknown" else length
    return Acquisition(None, tuple(micrometres(x, length) for x in sizes), seconds(interval, time))


def geometry_only(header: Any) -> Any:
    """A copy without its free text and extensions."""
    header = header.copy()
    header.extensions.clear()
    for name in {"descrip", "aux_file", "db_name", "intent_name"} & set(header):
        header[name] = b""
    return header


def for_errors(header: Any) -> Any:
    """A header for unscaled values on the same grid."""
    header = geometry_only(header)
    header.set_slope_inter(1, 0)
    header.set_intent("none")
    header["cal_min"] = header["cal_max"] = np.float32(0)
    return header
