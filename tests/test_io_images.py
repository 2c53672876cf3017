import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pytest
import tifffile
from image_files import assert_refused, noise, rewrite
from numpy.testing import assert_array_equal
from PIL import ExifTags, Image, ImageCms, ImageOps

from tfunroll.errors import InputError
from tfunroll.io import Picture, check_writable, list_images, read_image, write_image

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
ORIENTATION, MAKE = 274, 271


def png_chunk(name, content):
    checksum = struct.pack(">I", zlib.crc32(name + content))
    return struct.pack(">I", len(content)) + name + content + checksum


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("samples", [1, 2, 3, 4])
@pytest.mark.parametrize("size", [(1, 1), (3, 4), (3000, 1)])
def test_png_keeps_depth_and_alpha(tmp_path, dtype, samples, size):
    array = noise((*size, samples), dtype)
    rows = b"".join(b"\0" + row.astype(row.dtype.newbyteorder(">")).tobytes() for row in array)
    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[samples]
    header = struct.pack(">2I5B", *size[::-1], 8 * array.itemsize, colour_type, 0, 0, 0)
    chunks = {b"IHDR": header, b"gAMA": struct.pack(">I", 45455), b"IDAT": zlib.compress(rows)}
    body = b"".join(png_chunk(*chunk) for chunk in [*chunks.items(), (b"IEND", b"")])
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + body)
    copy = rewrite(tmp_path / "a.png")
    for picture in read_image(tmp_path / "a.png"), read_image(copy):
        assert (picture.alpha is not None) == (samples in (2, 4))
        assert_array_equal(picture.samples[0], array, strict=True)
    with Image.open(copy) as image:
        assert image.info["gamma"] == 0.45455


@pytest.mark.parametrize(
    ("name", "mode", "expanded", "options"),
    [
        ("a.png", "1", "L", {}),
        ("a.png", "P", "RGB", {}),
        ("a.png", "P", "RGBA", {"transparency": 0}),
        ("a.png", "L", "LA", {"transparency": 0}),
        ("a.png", "RGB", "RGBA", {"transparency": (0, 0, 0)}),
        ("a.bmp", "1", "L", {}),
        ("a.bmp", "P", "RGB", {}),
        ("a.bmp", "L", "L", {}),
        ("a.webp", "RGBA", "RGBA", {}),
        ("a.tif", "1", "L", {"compression": "group4"}),
        ("a.tif", "P", "RGB", {}),
        ("a.tif", "LA", "LA", {}),
        ("a.tif", "RGBA", "RGBA", {"compression": "tiff_lzw"}),
        ("a.tif", "CMYK", "CMYK", {}),
    ],
)
def test_modes_match_pillow(tmp_path, name, mode, expanded, options):
    array = noise((9, 11, 4))
    array[0] = array[1, :, 3] = 0
    source = Image.fromarray(array if mode.endswith("A") else array[..., :3])
    source.convert(mode).save(tmp_path / name, **options)
    with Image.open(tmp_path / name) as image, Image.open(rewrite(tmp_path / name)) as copy:
        assert copy.mode == expanded
        assert_array_equal(copy, image.convert(expanded))


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpeg_keeps_mode_and_fine_colour(tmp_path, mode):
    Image.fromarray(noise((16, 16, 3))).convert(mode).save(tmp_path / "a.jpg", subsampling=0)
    with Image.open(tmp_path / "a.jpg") as image, Image.open(rewrite(tmp_path / "a.jpg")) as copy:
        assert copy.mode == mode
        assert np.abs(np.asarray(copy, float) - np.asarray(image)).mean() < 4


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
def test_orientation_is_applied_once(tmp_path, suffix, orientation):
    path, exif = tmp_path / f"a{suffix}", Image.Exif()
    exif[ORIENTATION] = orientation
    options = {"compression": "tiff_lzw"} if suffix == ".tif" else {}
    Image.fromarray(noise((5, 7, 3))).save(path, exif=exif, **options)
    with Image.open(path) as image:
        upright = np.asarray(ImageOps.exif_transpose(image))
    assert_array_equal(read_image(path).pixels[0], upright)
    with Image.open(rewrite(path, ".png")) as copy:
        assert_array_equal(ImageOps.exif_transpose(copy), upright)


@pytest.mark.parametrize("source", [".jpg", ".png"])
@pytest.mark.parametrize("target", [".jpg", ".png", ".webp", ".tif"])
def test_metadata_survives(tmp_path, source, target):
    path, exif = tmp_path / f"a{source}", Image.Exif()
    exif.update({MAKE: "Camera", ORIENTATION: 6})
    Image.fromarray(noise((5, 7, 3))).save(path, exif=exif, icc_profile=PROFILE, dpi=(300, 150))
    with Image.open(rewrite(path, target)) as copy:
        assert copy.info["icc_profile"] == PROFILE
        assert target == ".tif" or copy.getexif()[MAKE] == "Camera"
        assert target == ".webp" or copy.info["dpi"] == pytest.approx((150, 300), abs=0.02)


def test_phone_jpeg_is_a_photograph_but_an_animation_is_refused(tmp_path):
    first, second = Image.new("RGB", (8, 6), "white"), Image.new("RGB", (8, 6))
    first.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[second])
    assert_array_equal(read_image(tmp_path / "a.jpg").pixels, np.full((1, 6, 8, 3), 255))
    for name in "a.png", "a.webp":
        first.save(tmp_path / name, save_all=True, append_images=[second])
        assert_refused(tmp_path / name, "animation of 2 frames")


@pytest.mark.parametrize("suffix", [".NPY", ".tif"])
@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 1), (5, 7, 2), (5, 7, 3), (5, 7, 4)])
def test_npy_keeps_its_shape(tmp_path, shape, suffix):
    array = noise(shape, ">f4")
    np.save(tmp_path / "a.npy", array)
    pixels = read_image(tmp_path / "a.npy").pixels
    assert pixels.dtype.isnative
    assert pixels.shape[1:3] == (5, 7)
    load = np.load if suffix == ".NPY" else tifffile.imread
    assert_array_equal(load(rewrite(tmp_path / "a.npy", suffix)), array.astype("f4"), strict=True)


@pytest.mark.parametrize("shape", [(1, 5, 7, 1), (1, 5, 3, 1), (3, 5, 4, 1), (2, 1, 1, 3)])
def test_new_picture(tmp_path, shape):
    write_image(tmp_path / "a.tif", Picture(noise(shape, "float32")))
    assert_array_equal(read_image(tmp_path / "a.tif").pixels, noise(shape, "float32"), strict=True)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((5, 6, 7)), "ambiguous"),
        (np.zeros(5), "ambiguous"),
        (np.zeros((0, 5)), "0 samples"),
        (np.zeros((2, 2), complex), "complex"),
        (np.full((2, 2), None), "objects"),
    ],
)
def test_unusable_arrays_are_refused(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    assert_refused(tmp_path / "a.npy", cause)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".webp", ".tif", ".npy"])
def test_unusable_files_are_refused(tmp_path, monkeypatch, suffix):
    path = tmp_path / f"a{suffix}"
    assert_refused(path, "No such file")
    write_image(path, Picture(noise((1, 16, 16, 3))))
    whole = path.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr("tfunroll.io.picture.MAX_PIXELS", 767)
        assert_refused(path, "768 samples")
    for content in b"words", whole[:20], whole[: len(whole) // 2], whole[:-30]:
        path.write_bytes(content)
        assert_refused(path, "Cannot read")
    path.write_bytes(b"")
    assert_refused(path, "empty")
    assert_refused(tmp_path, "folder")


@pytest.mark.parametrize(
    "options",
    [{}, {"metadata": None}, {"imagej": True}, {"ome": True}, {"compression": "jpeg"}],
)
def test_truncated_stack_never_loses_planes_silently(tmp_path, caplog, options):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, noise((5, 16, 16)), **options)
    whole, expected = path.read_bytes(), read_image(path).pixels
    for length in range(8, len(whole), 97):
        path.write_bytes(whole[:length])
        try:
            pixels = read_image(path).pixels
        except InputError:
            continue
        assert_array_equal(pixels, expected)
    assert not caplog.records


@pytest.mark.parametrize(
    ("name", "picture", "cause"),
    [
        ("a.jpg", Picture(noise((1, 4, 4, 1), "uint16")), "uint16 pixels; use .png"),
        ("a.png", Picture(noise((1, 4, 4, 1), "float32")), "float32 pixels; use .tif"),
        ("a.png", Picture(noise((1, 4, 4, 1), "int16")), "int16 pixels; use .tif"),
        ("a.png", Picture(noise((2, 4, 4, 1))), "2 planes; use .tif"),
        ("a.npy", Picture(noise((2, 4, 4, 1))), "2 planes; use .tif"),
        ("a.png", Picture(noise((1, 4, 4, 4))), "CMYK; use .tif"),
        ("a.jpg", Picture(noise((1, 4, 4, 3)), noise((1, 4, 4, 1))), "alpha; use .png"),
        ("a.webp", Picture(noise((1, 1, 16384, 3))), "16,383 pixels; use .png"),
        ("a.png", Picture(noise((1, 4, 4, 3)), noise((1, 2, 2, 1))), "alpha of shape"),
        ("a.jpg", Picture(noise((1, 4, 4, 3))).as_float(), "float32 pixels; use .tif"),
        ("a.tif", Picture(noise((4, 4))), "planes, height"),
        ("a.gif", Picture(noise((1, 4, 4, 1))), "not one of .png"),
    ],
)
@pytest.mark.parametrize("action", [check_writable, write_image])
def test_losses_are_refused(tmp_path, action, name, picture, cause):
    with pytest.raises(InputError, match=cause):
        action(tmp_path / "new" / name, picture)
    assert not list(tmp_path.iterdir())


def test_unwritable_places_are_refused(tmp_path):
    (tmp_path / "folder.png").mkdir()
    (tmp_path / "file").touch()
    for name in "folder.png", "file/a.png":
        with pytest.raises(InputError, match="folder"):
            check_writable(tmp_path / name, Picture(noise((1, 4, 4, 1))))


def test_list_images(tmp_path):
    folder = tmp_path / ".hidden parent"
    with pytest.raises(InputError, match="no such folder"):
        list_images(folder)
    for name in "._a.jpg", ".cache/a.png", "notes.txt", "folder.png/Thumbs.db":
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    with pytest.raises(InputError, match="no images"):
        list_images(folder)
    images = [folder / "a.JPG", folder / "folder.png/b.tiff", folder / "z.npy"]
    for path in images:
        path.touch()
    assert list_images(folder) == images


def test_a_damaged_file_does_not_affect_other_threads(tmp_path):
    good, bad = tmp_path / "good.tif", tmp_path / "bad.tif"
    tifffile.imwrite(good, noise((5, 16, 16)), metadata=None)
    bad.write_bytes(good.read_bytes()[:1700])
    with ThreadPoolExecutor(4) as pool:
        reads = [pool.submit(read_image, path) for path in [good, bad] * 20]
    assert [read.exception() is None for read in reads] == [True, False] * 20


def test_odd_metadata_is_read_quietly_and_without_tensorflow(tmp_path):
    image = Image.fromarray(noise((5, 7, 3)))
    image.save(tmp_path / "a.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0\x09\0short")
    image.save(tmp_path / "b.jpg", exif=b"Exif\0\0nonsense")
    image.save(tmp_path / "c.png", icc_profile=b"not a profile")
    script = (
        "import sys; from tfunroll.io import list_images, read_image;"
        "[read_image(path) for path in list_images(sys.argv[1])];"
        "assert 'tensorflow' not in sys.modules"
    )
    result = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


def independent_read(path):
    if path.name in ("z-series.ome.tif", "10ct_32bit_128.tiff"):
        return tifffile.imread(path)
    if path.name == "basn2c16.png":
        return imagecodecs.png_decode(path.read_bytes())  # Pillow would cut it to 8 bits.
    with Image.open(path) as image:
        palette = "RGBA" if image.has_transparency_data else "RGB"
        mode = {"1": "L", "P": palette}.get(image.mode, image.mode)
        return np.asarray(ImageOps.exif_transpose(image).convert(mode))


def test_third_party_files(data, tmp_path):
    for path in sorted((data / "formats" / "images").iterdir()):
        if path.name == "multipage.tiff":
            assert_refused(path, "unlike pages")
            continue
        picture, expected = read_image(path), independent_read(path)
        assert picture.pixels.dtype == expected.dtype.newbyteorder("="), path
        assert np.array_equal(picture.samples.squeeze(), expected), path
        write_image(tmp_path / path.name, picture)
        copy = independent_read(tmp_path / path.name)
        assert copy.shape == expected.shape, path
        if path.suffix == ".jpg":
            assert np.abs(copy.astype(np.int16) - expected).mean() < 2, path
        else:
            assert np.array_equal(copy, expected), path


@pytest.mark.parametrize("suffix", [".npy", ".tif"])
def test_nan_and_infinity_are_read_and_written(tmp_path, suffix):
    array = np.float32([[1, np.nan], [np.inf, -np.inf]])
    save, load = (np.save, np.load) if suffix == ".npy" else (tifffile.imwrite, tifffile.imread)
    save(tmp_path / f"a{suffix}", array)
    assert_array_equal(load(rewrite(tmp_path / f"a{suffix}")), array, strict=True)


@pytest.mark.parametrize("suffix", [".npy", ".tif"])
def test_a_float_picture_keeps_its_units(tmp_path, suffix):
    Image.fromarray(array := noise((5, 7, 4))).save(tmp_path / "a.png")
    write_image(path := tmp_path / f"b{suffix}", read_image(tmp_path / "a.png").as_float())
    assert_array_equal(read_image(path).samples[0], np.float32(array), strict=True)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
def test_the_thumbnail_of_the_old_pixels_is_dropped(tmp_path, suffix, orientation, order):
    thumbnail = bytes(imagecodecs.jpeg_encode(noise((8, 8))))
    block = (b"II*\0" if order == "<" else b"MM\0*") + struct.pack(f"{order}IH", 8, 2)
    block += struct.pack(f"{order}HHI4s", MAKE, 2, 4, b"Cam\0")
    block += struct.pack(f"{order}HHIHHI", ORIENTATION, 3, 1, orientation, 0, 38)
    block += struct.pack(f"{order}HHHIIHHIII", 2, 513, 4, 1, 68, 514, 4, 1, len(thumbnail), 0)
    exif = b"Exif\0\0" + block + thumbnail + b"a maker's note"
    Image.fromarray(noise((5, 7, 3))).save(tmp_path / "a.jpg", exif=exif)
    copy = rewrite(tmp_path / "a.jpg", suffix)
    assert thumbnail not in copy.read_bytes()
    with Image.open(tmp_path / "a.jpg") as before, Image.open(copy) as after:
        assert before.getexif().get_ifd(ExifTags.IFD.IFD1)[513] == 68
        assert after.getexif().get_ifd(ExifTags.IFD.IFD1) == {}
        assert dict(after.getexif()) == {MAKE: "Cam", ORIENTATION: 1}
    assert orientation != 1 or read_image(copy).exif.index(b"a maker") == exif.index(b"a maker")


def test_a_png_keeps_its_hdr_colour_space(tmp_path):
    chunks = {b"cICP": bytes([9, 16, 0, 1]), b"mDCV": bytes(range(24)), b"cLLI": bytes(range(8))}
    described = b"".join(png_chunk(*chunk) for chunk in chunks.items())
    plain = bytes(imagecodecs.png_encode(noise((5, 7, 3), "uint16")))
    (tmp_path / "a.png").write_bytes(plain[:33] + described + plain[33:])
    assert rewrite(tmp_path / "a.png").read_bytes()[33:].startswith(described)
