"""`denoise --share-noise`: one estimate of the noise for all pictures that are alike."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io import Picture, nifti, open_pages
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
                    yield from open_pages(file)

        self._add(pictures(), few=len(files) > 1)

    def of(self, picture: Picture, indices: Array) -> list[Noise]:
        """Of those planes, as `Result.noise` would list them. A blank stain borrows an entry."""
        self._add([picture], few=False)
        keys = _keys(picture)
        known = [noises for key in keys if (noises := self._noises.get(key))]
        return [x for at in indices if known for x in self._noises.get(keys[at], known[0])]

    def _add(self, pictures: Iterable[Picture], few: bool) -> None:
        pages: dict[Hashable, list[Page]] = defaultdict(list)
        for picture in pictures:
            keys = _keys(picture)
            for key in set(keys) - self._noises.keys():
                places = spread_out([at for at, each in enumerate(keys) if each == key])
                for at in places[:: max(len(places) // 3, 1)] if few else places:
                    plane = _middle(picture.pixels[at])
                    page = Page.inspect(plane, picture.nodata, self._kind == "auto")
                    pages[key] += [page] if page.parts() else []
        self._noises |= {key: measure_noise(x, self._kind) for key, x in pages.items() if x}


def _keys(picture: Picture) -> list[Hashable]:
    layout = picture.fitting_layout
    stains = layout.indices_along("C") if layout else np.zeros(len(picture.pixels), int)
    kind = picture.pixels.dtype, picture.pixels.shape[-1], nifti.scaling(picture)
    return [(*kind, stain) for stain in stains.tolist()]


def _middle(plane: Array) -> Array:
    """On JPEG's grid."""
    top, left = (max(length - SIDE, 0) // 32 * 16 for length in plane.shape[:2])
    return plane[top : top + SIDE, left : left + SIDE].copy()
