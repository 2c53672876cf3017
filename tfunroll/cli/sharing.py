"""`denoise --share-noise`: one estimate of the noise for all pictures that are alike."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io import Picture, read_pages
from tfunroll.noise.description import Noise
from tfunroll.noise.estimation import Kind
from tfunroll.restore.page_noise import measure_noise, spread_out
from tfunroll.restore.pages import Page
from tfunroll.types import Array

SIDE = 1536
"""Of the part of each picture that is kept in memory to be measured."""


class SharedNoise:
    """Planes are alike if they have one type and number of colours, and belong to one stain."""

    def __init__(self, kind: Kind) -> None:
        self._kind = kind
        self._noises: dict[Hashable, list[Noise]] = {}

    def measure(self, files: list[Path]) -> None:
        def pictures() -> Iterable[Picture]:
            for file in spread_out(files):
                with suppress(InputError, OSError):  # It is reported when its turn comes.
                    yield from read_pages(file)

        self._add(pictures(), few=len(files) > 1)

    def of(self, picture: Picture) -> list[Noise]:
        """As `Result.noise` would list them. A blank stain has no entry, so it borrows one."""
        self._add([picture], few=False)
        known = [noises for key in _keys(picture) if (noises := self._noises.get(key))]
        return [x for key in _keys(picture) if known for x in self._noises.get(key, known[0])]

    def _add(self, pictures: Iterable[Picture], few: bool) -> None:
        pages: dict[Hashable, list[Page]] = defaultdict(list)
        for picture in pictures:
            keys = _keys(picture)
            for key in set(keys) - self._noises.keys():
                planes = spread_out(
                    [x for x, k in zip(picture.pixels, keys, strict=True) if k == key]
                )
                for plane in planes[:: max(len(planes) // 3, 1)] if few else planes:
                    page = Page.inspect(_middle(plane), picture.nodata, self._kind == "auto")
                    pages[key] += [page] if page.parts() else []
        self._noises |= {key: measure_noise(x, self._kind) for key, x in pages.items() if x}


def _keys(picture: Picture) -> list[Hashable]:
    layout, stains = picture.fitting_layout, np.zeros(len(picture.pixels), int)
    if layout and "C" in layout.plane_axes:
        at, shape = layout.plane_axes.index("C"), layout.plane_shape
        stains = np.arange(len(stains)) // math.prod(shape[at + 1 :]) % shape[at]
    return [(picture.pixels.dtype, picture.pixels.shape[-1], stain) for stain in stains.tolist()]


def _middle(plane: Array) -> Array:
    """On JPEG's grid."""
    top, left = (max(length - SIDE, 0) // 32 * 16 for length in plane.shape[:2])
    return plane[top : top + SIDE, left : left + SIDE].copy()
