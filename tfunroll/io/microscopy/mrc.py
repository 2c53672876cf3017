"""MRC maps, tomograms and image stacks, through mrcfile."""

from pathlib import Path

import numpy as np

from tfunroll.io.acquisition import Acquisition, micrometres
from tfunroll.io.extra import library
from tfunroll.io.microscopy.scenes import Place, Scene, pictures_of
from tfunroll.io.picture import Picture
from tfunroll.types import Array

_IMOD_STAMP = 1146047817


def read(path: Path) -> list[Picture]:
    mrcfile = library("mrcfile")
    with mrcfile.mmap(path) as file:
        header, (*others, height, width), dtype = file.header, file.data.shape, file.data.dtype
        cell = {
            number: micrometres(header.cella[axis] / header[f"m{axis}"], "angstrom")
            for number, axis in enumerate("xyz", 1)
            if header[f"m{axis}"]
        }
        # Sections, rows and columns may lie along any of the cell's axes.
        voxel_size = tuple(cell.get(int(header[name])) for name in ("maps", "mapr", "mapc"))
        # The standard's bytes are signed, but IMOD's only if the first of its flags says so.
        stamp, flags = np.frombuffer(header.tobytes(), header.dtype["mode"])[38:40]
    if dtype == "int8" and stamp == _IMOD_STAMP and not flags & 1:
        dtype = "uint8"
    sizes = dict(zip("TZ"[2 - len(others) :], others, strict=True))

    def read_plane(place: Place) -> Array:
        with mrcfile.mmap(path) as file:  # Unmapped, what was read stops counting as memory.
            return file.data[tuple(place[axis] for axis in sizes)].astype(dtype)

    acquisition = Acquisition(voxel_size=voxel_size)
    return pictures_of([Scene(sizes, (height, width, 1), dtype, read_plane, acquisition)])
