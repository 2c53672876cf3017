"""The EXIF block of a picture whose pixels are about to change."""

import struct

from PIL import ExifTags, Image

PREFIX = b"Exif\0\0"
_Tag = ExifTags.Base
_THUMBNAIL_TAGS = (
    (_Tag.JpegIFOffset, _Tag.JpegIFByteCount),
    (_Tag.StripOffsets, _Tag.StripByteCounts),
)
_ENTRY_BYTES = 12


def take_orientation(block: bytes) -> tuple[bytes, int]:
    """The block for the upright picture, without a thumbnail, and the orientation that it had."""
    exif, orientation = Image.Exif(), 1
    if not block:
        return block, orientation
    try:
        exif.load(block)
        orientation = exif.get(_Tag.Orientation, 1)
        if orientation != 1:
            exif[_Tag.Orientation] = 1
            block = exif.tobytes()
        return _without_thumbnail(block), orientation
    except Exception:
        return b"", orientation  # Damaged EXIF is common, and the pixels are still good.


def _without_thumbnail(block: bytes) -> bytes:
    """Nothing else moves, since maker notes hold offsets that rewriting breaks."""
    exif, data = Image.Exif(), bytearray(block.removeprefix(PREFIX))
    exif.load(block)
    thumbnail = exif.get_ifd(ExifTags.IFD.IFD1)
    for tags in _THUMBNAIL_TAGS:
        spans = (thumbnail.get(tag, ()) for tag in tags)
        starts, sizes = (each if isinstance(each, tuple) else (each,) for each in spans)
        for start, size in zip(starts, sizes, strict=False):
            span = slice(start, start + size)
            data[span] = bytes(len(data[span]))
    # The first directory ends with a link to the thumbnail's.
    (first,) = struct.unpack_from(f"{exif.endian}I", data, 4)
    (entries,) = struct.unpack_from(f"{exif.endian}H", data, first)
    struct.pack_into("I", data, first + 2 + _ENTRY_BYTES * entries, 0)
    return PREFIX + data
