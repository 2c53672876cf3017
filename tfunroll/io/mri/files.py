"""Open and find MRI files of any supported format."""

import os
from pathlib import Path

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.images import read_image
from tfunroll.io.mri.scan import Hints, Scan


def open_scan(path: str | os.PathLike[str], hints: Hints = Hints()) -> Scan:  # noqa: B008
    path = Path(path)
    if path.suffix.lower() == ".npz":
        with np.load(path) as archive:
            array = archive[hints.variable or archive.files[0]]
    elif path.suffix.lower() == ".npy":
        array = np.load(path)
    else:
        array = read_image(path).pixels[..., 0]
    if array.ndim not in (2, 3):
        raise InputError(f"Cannot read {path}: it has {array.ndim} axes")
    magnitude = np.abs(array)
    is_image = hints.domain == "image" or magnitude.max() < 30 * magnitude.mean()
    is_image = is_image or array.dtype.kind != "c"
    stack = array.reshape(-1, 1, *array.shape[-2:])
    stack = stack if is_image else stack.swapaxes(0, 1)
    return Scan(stack.shape, stack.__getitem__, bool(is_image))


def list_scans(folder: str | os.PathLike[str]) -> list[Path]:
    suffixes = (".png", ".npy", ".npz")
    return sorted(path for path in Path(folder).rglob("[!.]*") if path.suffix.lower() in suffixes)
