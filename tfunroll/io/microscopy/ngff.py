"""OME-Zarr (OME-NGFF 0.1 to 0.5), through zarr."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io import ome
from tfunroll.io.acquisition import Acquisition, Channel, hex_colour, micrometres, seconds
from tfunroll.io.extra import library
from tfunroll.io.microscopy.scenes import Place, Scene, pictures_of
from tfunroll.io.picture import Picture
from tfunroll.types import Array

_BLOCK_BYTES = 1 << 28
_LETTERS = {"time": "T", "channel": "C"}


def read(path: Path) -> list[Picture]:
    """Every image at its full resolution: one, a series, or the fields of a plate."""

    # A chunk often spans many planes, and would be decoded again for each.
    @lru_cache(1)
    def block(key: str, ranges: tuple[range, ...]) -> Array:
        return root[key][tuple(slice(each.start, each.stop) for each in ranges)]

    root = library("zarr").open_group(path, mode="r")
    scenes = [_scene(group, scales, block) for group, scales in _images(root)]
    if not scenes:
        raise InputError("it is a Zarr group with no OME image (multiscales) in it")
    # bioformats2raw keeps the objective and the wavelengths here, with an Image for each series.
    if (xml := path / "OME/METADATA.ome.xml").is_file() and "plate" not in _attributes(root):
        given = ome.acquisitions(xml.read_text("utf-8"))
        if len(given) == len(scenes):
            scenes = [replace(x, acquisition=a) for x, a in zip(scenes, given, strict=True)]
    return pictures_of(scenes)


def _attributes(group: Any) -> dict[str, Any]:
    return group.attrs.get("ome", group.attrs)


def _images(group: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
    if pyramids := _attributes(group).get("multiscales"):
        # Several may be made from one array.
        for pyramid in {x["datasets"][0]["path"]: x for x in pyramids}.values():
            yield group, pyramid
        return
    # Listed from the folder, as zarr warns about every file that is not its own.
    folders = [x.name for x in (group.store.root / group.path).iterdir() if x.is_dir()]
    for name in sorted(folders, key=lambda x: re.sub(r"\d+", lambda n: n[0].zfill(9), x)):
        if hasattr(child := group.get(name), "groups"):
            yield from _images(child)


def _scene(group: Any, pyramid: dict[str, Any], block: Callable[..., Array]) -> Scene:
    level = pyramid["datasets"][0]
    array = group[level["path"]]
    axes = [x if isinstance(x, dict) else {"name": x} for x in pyramid.get("axes", "tczyx")]
    if len(axes) != array.ndim:
        raise InputError(f"it names {len(axes)} axes for an array with {array.ndim}")
    names = [_LETTERS.get(axis.get("type", ""), axis["name"].upper()) for axis in axes]
    inner = [names.index(x) for x in "YX"] if {"Y", "X"} <= set(names) else [-2, -1]
    inner = [at % array.ndim for at in inner]
    sizes = {names[at]: size for at, size in enumerate(array.shape) if at not in inner}
    height, width = (array.shape[at] for at in inner)
    extents = [array.shape[at] if at in inner else n for at, n in enumerate(array.chunks)]
    for at in np.delete(range(array.ndim), inner):
        excess = math.prod(extents) * array.dtype.itemsize / _BLOCK_BYTES
        extents[at] = math.ceil(extents[at] / max(math.ceil(excess), 1))

    def read_plane(place: Place) -> Array:
        at = [place.get(name, 0) for name in names]
        ranges = tuple(range(x - x % n, x - x % n + n) for x, n in zip(at, extents, strict=True))
        within = (slice(None) if i in inner else x % extents[i] for i, x in enumerate(at))
        plane = block(array.path, ranges)[tuple(within)]
        return plane.T if inner[0] > inner[1] else plane

    scale = np.ones(array.ndim)
    for owner in level, pyramid:
        for step in owner.get("coordinateTransformations") or ():
            scale *= step.get("scale", 1)
    steps = {name: (x, axis.get("unit")) for name, x, axis in zip(names, scale, axes, strict=True)}
    channels = _attributes(group).get("omero", {}).get("channels", ())
    acquisition = Acquisition(
        group.path or pyramid.get("name"),
        tuple(micrometres(*steps.get(x, (0, ""))) for x in ("Z", *np.take(names, inner))),
        seconds(*steps.get("T", (0, ""))),
        channels=tuple(
            Channel(x.get("label"), colour=hex_colour(x.get("color"))) for x in channels
        ),
    )
    return Scene(sizes, (height, width, 1), array.dtype, read_plane, acquisition)
