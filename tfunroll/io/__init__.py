"""Reading and writing files. Nothing here imports TensorFlow."""

from tfunroll.io.atomic import atomic_path
from tfunroll.io.calibration import acquisition_of
from tfunroll.io.images import (
    check_writable,
    list_images,
    open_pages,
    read_image,
    read_pages,
    write_image,
)
from tfunroll.io.picture import MAX_PIXELS, Picture

__all__ = [
    "MAX_PIXELS",
    "Picture",
    "acquisition_of",
    "atomic_path",
    "check_writable",
    "list_images",
    "open_pages",
    "read_image",
    "read_pages",
    "write_image",
]
