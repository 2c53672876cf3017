from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
from image_files import assert_refused, noise, rewrite
from numpy.testing import assert_array_equal
from PIL import Image

from tfunroll import InputError
from tfunroll.io import read_image, read_pages, write_image
from tfunroll.io.kernels import read_kernel
from tfunroll.io.mri import open_scan, read_mask
from tfunroll.io.sources import read_planes

GREY, RGB = {"photometric": "minisblack"}, {"photometric": "rgb"}


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "planes", "channels"),
    [
        ((5, 7), "uint16", {"byteorder": ">"}, 1, 1),
        ((5, 7), "float16", {}, 1, 1),
        ((5, 7), "int64", {"bigtiff": True}, 1, 1),
        ((5, 7), "uint8", {"photometric": "miniswhite"}, 1, 1),
        ((1, 1), "uint8", {}, 1, 1),
        ((5, 7, 1), "uint8", {}, 1, 1),
        ((1, 5, 7), "uint8", {}, 1, 1),
        ((3, 5, 7), "float64", GREY, 3, 1),
        ((2, 5, 3), "int8", GREY | {"metadata": None}, 2, 1),
        ((3, 5, 7), "uint16", RGB | {"planarconfig": "separate"}, 1, 3),
        ((2, 4, 5, 7), "uint8", RGB | {"planarconfig": "separate"}, 2, 3),
        ((5, 7, 4), "uint8", RGB | {"extrasamples": ["assocalpha"]}, 1, 3),
        ((5, 7, 3), "uint8", RGB | {"metadata": {"axes": "YXC"}}, 1, 3),
        ((5, 7, 6), "uint16", GREY | {"planarconfig": "contig"}, 6, 1),
        ((5, 7, 6), "uint16", GREY | {"metadata": {"axes": "YXC"}}, 6, 1),
        ((2, 6, 5, 7, 3), "float32", RGB | {"compression": "zlib"}, 12, 3),
        ((2, 4, 3, 5, 7), "uint16", {"imagej": True, "metadata": {"axes": "TZCYX"}}, 24, 1),
        ((2, 5, 7, 3), "uint8", {"imagej": True, "metadata": {"axes": "TYXS"}}, 2, 3),
        ((3, 2, 5, 7), "uint16", GREY | {"ome": True, "metadata": {"axes": "CTYX"}}, 6, 1),
        ((2, 5, 7, 3), "uint8", RGB | {"ome": True, "metadata": {"axes": "ZYXS"}}, 2, 3),
    ],
)
def test_tiff_comes_back_as_it_was(tmp_path, shape, dtype, options, planes, channels):
    path, array = tmp_path / "a.tif", noise(shape, dtype)
    tifffile.imwrite(path, array, resolution=(2.5, 4), resolutionunit="centimeter", **options)
    pixels = read_image(path).pixels
    assert (len(pixels), pixels.shape[-1], pixels.dtype) == (planes, channels, dtype)
    with tifffile.TiffFile(path) as before, tifffile.TiffFile(rewrite(path)) as after:
        assert_array_equal(after.asarray(), array, strict=True)
        assert after.series[0].axes == before.series[0].axes
        assert (after.is_imagej, after.is_ome) == (before.is_imagej, before.is_ome)
        for name in "photometric", "extrasamples", "resolution", "resolutionunit", "shape":
            assert getattr(after.pages[0], name) == getattr(before.pages[0], name)
    write_image(tmp_path / "float.tif", read_image(path).as_float())
    assert_array_equal(tifffile.imread(tmp_path / "float.tif"), np.float32(array), strict=True)


def test_imagej_calibration_and_lookup_table_survive(tmp_path):
    array, table = noise((2, 5, 7)), noise((3, 256), "uint16")
    metadata = {"axes": "ZYX", "spacing": 0.5, "unit": "um", "Labels": ["α", "b"], "Info": "µ"}
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, array, imagej=True, metadata=metadata, colormap=table)
    path.write_bytes(path.read_bytes().replace(b"unit=um", b"unit=\xb5m"))
    assert_array_equal(read_image(path).pixels[..., 0], array)
    with tifffile.TiffFile(path) as before, tifffile.TiffFile(rewrite(path)) as after:
        assert after.imagej_metadata == before.imagej_metadata | {"unit": r"\u00B5m"}
        assert_array_equal(after.pages[0].colormap, table)


def test_imagej_stack_in_a_type_that_imagej_lacks(tmp_path):
    metadata = {"axes": "CYX", "LUTs": [noise((3, 256))] * 2}
    tifffile.imwrite(tmp_path / "a.tif", noise((2, 5, 7)), imagej=True, metadata=metadata)
    pixels = noise((2, 5, 7, 1), "float64")
    write_image(tmp_path / "b.tif", replace(read_image(tmp_path / "a.tif"), pixels=pixels))
    assert_array_equal(tifffile.imread(tmp_path / "b.tif"), pixels[..., 0])


@pytest.mark.parametrize("metadata", [None, {}])
def test_tiff_description_survives(tmp_path, metadata):
    tifffile.imwrite(tmp_path / "a.tif", noise((5, 7)), description="Cells", metadata=metadata)
    with tifffile.TiffFile(rewrite(tmp_path / "a.tif")) as file:
        assert file.pages[0].description == "Cells"


def test_ome_describes_the_new_pixels(tmp_path):
    metadata = {"axes": "ZYX", "PhysicalSizeX": 0.1, "PhysicalSizeXUnit": "µm"}
    tifffile.imwrite(tmp_path / "a.ome.tif", noise((2, 5, 7)), metadata=metadata)
    pixels = noise((2, 10, 14, 1), "float32")
    write_image(tmp_path / "b.ome.tif", replace(read_image(tmp_path / "a.ome.tif"), pixels=pixels))
    with tifffile.TiffFile(tmp_path / "b.ome.tif") as file:
        assert file.series[0].kind == "ome"
        assert_array_equal(file.asarray(), pixels[..., 0])
        described = ElementTree.fromstring(file.ome_metadata).find(".//{*}Pixels").attrib
    expected = {"SizeX": "14", "Type": "float", "PhysicalSizeX": "0.1", "PhysicalSizeXUnit": "µm"}
    assert expected.items() <= described.items()


def test_appended_pages_are_a_stack_and_thumbnails_are_skipped(tmp_path):
    array = noise((3, 8, 8))
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for page in array:
            file.write(page)
        file.write(array[0, ::4, ::4], subfiletype=1)
    assert_array_equal(tifffile.imread(rewrite(tmp_path / "a.tif")), array)


@pytest.mark.parametrize("heights", [(64, 32), (8, 8, 8, 5, 8, 8, 8, 8, 8, 8)])
@pytest.mark.parametrize("metadata", [None, {}])
def test_unlike_pages_keep_their_order(tmp_path, heights, metadata):
    arrays = [noise((height, height)) // (1 + at) for at, height in enumerate(heights)]
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for array in [*arrays, noise((5, 7, 3))]:
            file.write(array, metadata=metadata)
    assert_refused(tmp_path / "a.tif", "unlike pages")
    pages = read_pages(tmp_path / "a.tif")
    write_image(tmp_path / "b.tif", *pages)
    with tifffile.TiffFile(tmp_path / "b.tif") as file:
        for page, array in zip(file.pages, [*arrays, noise((5, 7, 3))], strict=True):
            assert_array_equal(page.asarray(), array)
    with pytest.raises(InputError, match=r"pages; use \.tif"):
        write_image(tmp_path / "b.png", *pages)


def test_a_stack_behind_one_page_is_not_cut_to_that_page(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(noise((9, 9)))
        file.write(noise((5, 6, 7)), truncate=True, **GREY)
    assert_refused(tmp_path / "a.tif", "several series")


def test_min_is_white_looks_the_same_as_png(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise((5, 7)), photometric="miniswhite")
    with (
        Image.open(tmp_path / "a.tif") as image,
        Image.open(rewrite(tmp_path / "a.tif", ".png")) as copy,
    ):
        assert_array_equal(copy, image)


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"ome": True}])
@pytest.mark.parametrize("code", ["-9999", "0", "nan", "-3.4028234663852886e+38"])
def test_the_no_data_code_is_read_and_written_back(tmp_path, code, options):
    path, tag = tmp_path / "a.tif", (42113, "s", 0, code, False)
    tifffile.imwrite(path, noise((2, 5, 7), "float32"), extratags=[tag], **options)
    assert_array_equal(read_image(path).nodata, float(code))
    with tifffile.TiffFile(rewrite(path)) as file:
        assert file.pages[0].tags[42113].value == code


@pytest.mark.parametrize("tags", [[], [(42113, "s", 0, "none", False)]])
def test_a_no_data_code_is_not_invented(tmp_path, tags):
    tifffile.imwrite(tmp_path / "a.tif", noise((5, 7)), extratags=tags)
    assert read_image(tmp_path / "a.tif").nodata is None
    with tifffile.TiffFile(rewrite(tmp_path / "a.tif")) as file:
        assert 42113 not in file.pages[0].tags


def test_a_packed_integer_file_becomes_plain_floats_with_its_gaps(tmp_path):
    array, tag = np.uint32([[7, 2**32 - 1]]), (42113, "s", 0, "4294967295", False)
    tifffile.imwrite(tmp_path / "a.tif", array, compression="zlib", predictor=True, extratags=[tag])
    write_image(tmp_path / "b.tif", read_image(tmp_path / "a.tif").as_float())
    picture = read_image(tmp_path / "b.tif")
    assert picture.pixels.ravel().tolist() == [7, picture.nodata]


def test_kernels_masks_scans_and_training_data_refuse_nan(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.float32([[1, np.nan], [0, 1]]))
    for read in read_kernel, read_planes, open_scan, lambda path: read_mask(path, (2, 2)):
        with pytest.raises(InputError, match=r"a\.tif.*NaN"):
            read(path)
