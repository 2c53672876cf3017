"""From a library's planes, with any axes, to pictures with OME's."""

import itertools
import logging
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import numpy.typing as npt

from tfunroll.errors import InputError
from tfunroll.io import ome
from tfunroll.io.acquisition import Acquisition
from tfunroll.io.lazy import on_disk
from tfunroll.io.picture import Layout, Picture
from tfunroll.types import Array

log = logging.getLogger(__name__)

Place = dict[str, int]
"""An index along each axis that counts planes."""


@dataclass(frozen=True)
class Scene:
    sizes: dict[str, int]
    """Of the axes that count planes, slowest first."""
    plane: tuple[int, int, int]
    """Height, width, and 1 or 3 samples."""
    dtype: npt.DTypeLike
    read: Callable[[Place], Array]
    acquisition: Acquisition

    def at(self, fixed: Place, name: str | None) -> "Scene":
        return replace(
            self,
            sizes={axis: size for axis, size in self.sizes.items() if axis not in fixed},
            read=lambda place: self.read(place | fixed),
            acquisition=replace(self.acquisition, name=name),
        )


def pictures_of(scenes: Iterable[Scene]) -> list[Picture]:
    """Each index along an axis other than T, C and Z, such as a tile's, is a scene of its own."""
    parts = [part for scene in scenes for part in _split(scene)]
    if not parts:
        raise InputError("it holds no image")
    return ome.described([(_picture(part), part.acquisition) for part in parts])


def note_missing(path: Path, found: int, expected: int) -> None:
    if found < expected:
        log.warning(
            "%s: %d of %d planes were not acquired, and are 0", path, expected - found, expected
        )


def _split(scene: Scene) -> Iterator[Scene]:
    others = {axis: size for axis, size in scene.sizes.items() if axis not in ("T", "C", "Z")}
    for indices in itertools.product(*map(range, others.values())):
        fixed = dict(zip(others, indices, strict=True))
        marks = [f"{axis}{at}" for axis, at in fixed.items() if others[axis] > 1]
        yield scene.at(fixed, " ".join(filter(None, [scene.acquisition.name, *marks])) or None)


def _picture(scene: Scene) -> Picture:
    def read(index: int) -> Array:
        indices = map(int, np.unravel_index(index, tuple(scene.sizes.values())))
        return scene.read(dict(zip(scene.sizes, indices, strict=True)))

    if scene.plane[2] not in (1, 3):
        raise InputError(f"it has {scene.plane[2]} samples in a pixel; expected grey or RGB")
    is_half = np.dtype(scene.dtype).name == "float16"  # OME-TIFF has no such type.
    shape, dtype = (math.prod(scene.sizes.values()), *scene.plane), "f4" if is_half else scene.dtype
    layout = Layout.of({axis: n for axis, n in scene.sizes.items() if n > 1}, scene.plane)
    return Picture(on_disk(shape, dtype, read), layout=layout)
