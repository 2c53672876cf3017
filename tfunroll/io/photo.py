"""PNG, JPEG, BMP and WebP. PNG pixels go through libpng, because Pillow cuts colour to 8 bits."""

import io
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image, PngImagePlugin

from tfunroll.errors import InputError
from tfunroll.io.exif import take_orientation
from tfunroll.io.picture import Picture, check_size, split_alpha, swaps_sides, turn_upright

_COLOUR_CHUNKS = (b"sRGB", b"gAMA", b"cHRM", b"cICP", b"mDCV", b"cLLI")
_PNG_HEADER_BYTES = 33


def read(path: Path) -> list[Picture]:
    with Image.open(path, formats=["JPEG", "PNG", "BMP", "WEBP"]) as image:
        # The further frames of a phone's JPEG (MPO) are previews, depth maps and gain maps.
        if image.format != "MPO" and (frames := getattr(image, "n_frames", 1)) > 1:
            raise InputError(f"it is an animation of {frames} frames; save them as a .tif stack")
        mode = {"1": "L", "P": "RGB"}.get(image.mode, image.mode)
        check_size((*image.size, Image.getmodebands(mode)))
        if image.format == "PNG":
            encoded = path.read_bytes()
            array, chunks = imagecodecs.png_decode(encoded), _colour_chunks(encoded)
        else:
            array, chunks = np.array(image if mode == image.mode else image.convert(mode)), {}
        info = image.info
    exif, orientation = take_orientation(info.get("exif", b""))
    samples = turn_upright(np.atleast_3d(array)[None], orientation)
    pixels, alpha = split_alpha(samples, has_alpha=mode != "CMYK" and samples.shape[-1] in (2, 4))
    x, y = map(float, info.get("dpi", (0, 0)))
    dpi = (y, x) if swaps_sides(orientation) else (x, y)
    picture = Picture(
        pixels,
        alpha,
        icc_profile=info.get("icc_profile"),
        exif=exif,
        dpi=dpi if x > 0 and y > 0 else None,
        png_chunks=chunks,
    )
    return [picture]


def write(path: Path, picture: Picture) -> None:
    samples = ~picture.pixels[0] if picture.min_is_white else picture.pixels[0]
    if picture.alpha is not None:
        samples = np.concatenate([samples, picture.alpha[0]], axis=-1)
    channels, suffix = picture.pixels.shape[-1], path.suffix.lower()
    options: dict[str, Any] = {"exif": picture.exif, "icc_profile": picture.icc_profile}
    # Microscope resolutions can overflow the field that holds them.
    if picture.dpi and max(picture.dpi) < (1e8 if suffix == ".png" else 65535):
        options["dpi"] = picture.dpi
    if suffix == ".png":
        # The encoder checks the strides even of axes of length 1, which only a copy puts right,
        # and its own output buffer is too small for narrow, noisy pictures.
        encoded = bytes(imagecodecs.png_encode(samples.copy(), out=3 * samples.nbytes + 1024))
        header, body = encoded[:_PNG_HEADER_BYTES], encoded[_PNG_HEADER_BYTES:]
        path.write_bytes(header + _metadata_chunks(picture.png_chunks, options) + body)
        return
    if suffix == ".webp":
        # `exact` keeps the colour under transparent pixels.
        options |= {"lossless": True, "exact": True}
        if channels == 1:
            del options["icc_profile"]  # WebP stores grey as RGB, which a grey profile cannot tag.
    elif suffix != ".bmp":
        options |= {"quality": 95, "subsampling": 0}
    mode = {1: "L", 3: "RGB", 4: "CMYK"}[channels] + ("" if picture.alpha is None else "A")
    Image.frombytes(mode, samples.shape[1::-1], samples.tobytes()).save(path, **options)


def _colour_chunks(encoded: bytes) -> dict[bytes, bytes]:
    """The chunks, other than a profile, with which a PNG describes its colours."""
    file, chunks = io.BytesIO(encoded), {}
    file.seek(_PNG_HEADER_BYTES)
    stream = PngImagePlugin.ChunkStream(file)
    while (chunk := stream.read())[0] != b"IDAT":
        name, start, length = chunk
        if name in _COLOUR_CHUNKS:
            chunks[name] = file.read(length)
        file.seek(start + length + 4)  # Past the checksum.
    return chunks


def _metadata_chunks(colour_chunks: dict[bytes, bytes], options: dict[str, Any]) -> bytes:
    """imagecodecs writes no metadata, so take the chunks that Pillow gives a one-pixel PNG."""
    colours, buffer = io.BytesIO(), io.BytesIO()
    for name, content in colour_chunks.items():
        if not (name == b"sRGB" and options["icc_profile"]):  # A PNG may not have both.
            PngImagePlugin.putchunk(colours, name, content)
    Image.new("L", (1, 1)).save(buffer, "PNG", **options)
    encoded = buffer.getvalue()
    return colours.getvalue() + encoded[_PNG_HEADER_BYTES : encoded.rindex(b"IDAT") - 4]
