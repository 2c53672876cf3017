"""NumPy arrays as pictures."""

from pathlib import Path

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.picture import Layout, Picture, check_size, split_alpha


def read(path: Path) -> list[Picture]:
    # Mapping the file gives the shape before any data is read, and can never unpickle.
    mapped = np.lib.format.open_memmap(path, mode="r")
    shape = mapped.shape
    if len(shape) not in (2, 3) or shape[2:] > (4,):
        raise InputError(
            f"the shape {shape} is ambiguous; expected (H, W) or (H, W, C) with up to 4 channels, "
            "or a .tif file for a stack"
        )
    check_size(shape)
    array = mapped.astype(np.uint8) * 255 if mapped.dtype == bool else mapped
    layout = Layout("YXC"[: len(shape)], shape, colour_axis=2 if shape[2:] > (2,) else None)
    pixels, alpha = split_alpha(layout.to_planes(np.array(array)), has_alpha=shape[2:] == (4,))
    interleaved = {"planarconfig": "contig"} if shape[2:] > (1,) else {}
    return [Picture(pixels, alpha, layout=layout, tiff_options=interleaved)]


def keeps_layout(picture: Picture) -> bool:
    """Whether the picture came as an (H, W, C) array that `read` splits into the same planes."""
    layout = picture.fitting_layout
    return layout is not None and layout.axes == "YXC" and layout.shape[2] <= 2


def write(path: Path, picture: Picture) -> None:
    if keeps_layout(picture):
        array = np.concatenate(list(picture.pixels), axis=-1)
    else:
        array = picture.samples[0]
        array = array[..., 0] if array.shape[-1] == 1 else array
    # Given a name that ends in ".NPY", NumPy would add a second extension.
    with path.open("wb") as file:
        np.save(file, array, allow_pickle=False)
