import struct
import sys
from dataclasses import replace
from xml.etree import ElementTree

import microscope_files as files
import mrcfile
import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from image_files import assert_refused, noise, rewrite
from numpy.testing import assert_array_equal
from pylibCZIrw import czi

from tfunroll import InputError
from tfunroll.io import acquisition_of, lazy, open_pages, read_image, read_pages, write_image
from tfunroll.io.stripping import stripped

SCENES = list(noise((2, 2, 4, 2, 5, 7), "uint16"))
GREY = {"photometric": "minisblack"}


@pytest.fixture
def on_disk(monkeypatch):
    """Every file counts as large."""
    monkeypatch.setattr(lazy, "IN_MEMORY", 0)


def as_ome(path, read=read_pages):
    """Each scene's (T, Z, C, Y, X) and any colours, as tifffile reads them, and the XML."""
    write_image(out := path.with_name("out.ome.tif"), *read(path))
    with tifffile.TiffFile(out) as file:
        arrays = [tifffile.transpose_axes(x.asarray(), x.axes, "TZCYXS") for x in file.series]
        ome = ElementTree.fromstring(file.ome_metadata)
    return [x[..., 0] if x.shape[-1] == 1 else x for x in arrays], ome


def said(ome, tag, attribute, kind=str):
    return [kind(each.get(attribute)) for each in ome.iterfind(f".//{{*}}{tag}")]


@pytest.mark.parametrize("suffix", files.WRITERS)
def test_every_scene_reaches_ome_tiff_with_its_scale_and_channels(suffix, tmp_path, on_disk):
    files.WRITERS[suffix](path := tmp_path / f"a{suffix}", SCENES)
    assert all(isinstance(page.pixels, lazy.Planes) for page in open_pages(path))
    arrays, ome = as_ome(path, open_pages)
    assert_array_equal(arrays, SCENES, strict=True)
    assert said(ome, "Image", "Name") == ["A", "B"]
    for axis, size in zip("ZYX", files.VOXEL, strict=True):
        assert said(ome, "Pixels", f"PhysicalSize{axis}", float) == [size] * 2
    assert said(ome, "Pixels", "TimeIncrement", float) == [files.INTERVAL] * 2
    assert said(ome, "Channel", "Name") == [*files.NAMES] * 2
    colour = said(ome, "Channel", "Color", int)[0].to_bytes(4, signed=True).hex()
    assert colour == ("ff7e00ff" if suffix == ".czi" else "00ff00ff")
    if suffix != ".ome.zarr":
        assert said(ome, "Channel", "EmissionWavelength", float) == [*files.WAVELENGTHS] * 2
        assert "Confocal" in said(ome, "Channel", "AcquisitionMode")[0]
        assert said(ome, "ObjectiveSettings", "RefractiveIndex", float) == [files.IMMERSION] * 2
        assert said(ome, "Objective", "LensNA", float) == [files.APERTURE] * 2
    # What was written can be restored in its turn.
    again = read_pages(tmp_path / "out.ome.tif")
    assert list(map(acquisition_of, again)) == list(map(acquisition_of, read_pages(path)))
    write_image(tmp_path / "b.tif", stripped(again[1]))
    assert_array_equal(np.sort(tifffile.imread(tmp_path / "b.tif"), None), np.sort(SCENES[1], None))
    assert b"DAPI" not in (tmp_path / "b.tif").read_bytes()
    assert_refused(path, "2 scenes")


@pytest.mark.parametrize("suffix", files.WRITERS)
def test_a_single_plane(suffix, tmp_path):
    files.WRITERS[suffix](path := tmp_path / f"a{suffix}", [plane := SCENES[0][:1, :1, :1]])
    assert_array_equal(as_ome(path)[0], [plane])


@pytest.mark.parametrize("suffix", [".czi", ".lif"])
def test_scenes_may_differ_in_size(suffix, tmp_path):
    scenes = [SCENES[0], SCENES[1][:1, :3, :, :4, :6]]
    files.WRITERS[suffix](path := tmp_path / f"a{suffix}", scenes)
    for ours, theirs in zip(as_ome(path)[0], scenes, strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    ("suffix", "write"), [(".czi", files.write_czi), (".nd2", files.write_nd2)]
)
def test_colour_is_stored_as_bgr(suffix, write, tmp_path):
    colours = noise((1, 2, 1, 5, 7, 3))
    write(path := tmp_path / f"a{suffix}", [colours[..., ::-1]])
    assert_array_equal(as_ome(path)[0], [colours])


def test_czi_planes_need_not_start_at_zero_nor_have_a_scale(tmp_path):
    files.write_czi(tmp_path / "a.czi", SCENES[:1], first_plane=5)
    assert_array_equal(as_ome(tmp_path / "a.czi")[0], SCENES[:1])
    with czi.create_czi(str(tmp_path / "b.czi")) as file:
        file.write(np.uint8([[1, 2]]), plane={"C": 0})
        file.write(np.uint16([[300, 4]]), plane={"C": 1})
    picture = read_image(tmp_path / "b.czi")
    assert picture.pixels.ravel().tolist() == [1, 2, 300, 4]
    assert acquisition_of(picture).voxel_size == (None, None, None)


def test_lif_tiles_and_images_of_one_name_are_all_kept(tmp_path):
    files.write_lif(tmp_path / "a.lif", SCENES, names="AA", outer=10)
    arrays, ome = as_ome(tmp_path / "a.lif")
    assert_array_equal(arrays, np.concatenate(SCENES)[:, None])
    assert said(ome, "Image", "Name") == ["A M0", "A M1"] * 2


def test_an_acquisition_that_was_stopped_says_so(tmp_path, caplog):
    files.write_nd2(tmp_path / "a.nd2", SCENES[:1], acquired=6)
    assert_array_equal(as_ome(tmp_path / "a.nd2")[0][0][0], SCENES[0][0])
    assert "4 of 16 planes were not acquired" in caplog.text


def test_zarr_plates_and_older_versions(tmp_path):
    scenes = [x[:1, :2] for x in SCENES]
    files.write_zarr(tmp_path / "plate", scenes, "0.4", groups=["A/10/0", "A/9/0"])
    arrays, ome = as_ome(tmp_path / "plate")
    assert said(ome, "Image", "Name") == ["A/9/0", "A/10/0"]
    assert_array_equal(arrays, scenes[::-1])
    group = zarr.open_group(tmp_path / "old.zarr", mode="w", zarr_format=2)
    assert_refused(tmp_path / "old.zarr", "no OME image")
    group.create_array("0", data=SCENES[0].astype(">u2"))
    group.attrs["multiscales"] = [{"version": "0.2", "datasets": [{"path": "0"}]}]
    assert_array_equal(as_ome(tmp_path / "old.zarr")[0], [SCENES[0].swapaxes(1, 2)])


@pytest.mark.parametrize(
    ("dtype", "shape"), [("f2", (5, 7)), (">i2", (3, 5, 7)), ("f4", (2, 3, 5, 7))]
)
def test_mrc_keeps_its_values_and_the_voxel_size_of_each_axis(dtype, shape, tmp_path):
    with mrcfile.new(tmp_path / "a.mrc", data := noise(shape).astype(dtype)) as file:
        file.voxel_size = 10, 20, 30
        file.header.mapc, file.header.mapr, file.header.maps = 3, 1, 2
    assert_array_equal(tifffile.imread(rewrite(tmp_path / "a.mrc", ".tif")), data)
    assert acquisition_of(read_image(tmp_path / "a.mrc")).voxel_size == (0.002, 0.001, 0.003)


@pytest.mark.parametrize(("flags", "value"), [(0, 200), (1, -56)])
def test_imods_bytes_are_signed_only_if_it_says_so(flags, value, tmp_path):
    mrcfile.write(path := tmp_path / "a.rec", np.full((2, 2), -56, np.int8))
    data = path.read_bytes()
    path.write_bytes(data[:152] + struct.pack("<ii", 1146047817, flags) + data[160:])
    assert read_image(path).pixels.max() == value


@pytest.mark.parametrize("suffix", [".czi", ".lif", ".nd2", ".mrc", ".nii", ".nii.gz", ".tif"])
def test_a_damaged_file_is_refused_on_opening(suffix, tmp_path, on_disk):
    path, volume = tmp_path / f"a{suffix}", noise((9, 32, 32), "uint16")
    if suffix in files.WRITERS:
        files.WRITERS[suffix](path, [volume[None, :, None]])
    elif suffix.startswith(".nii"):
        nibabel.Nifti1Image(volume, np.eye(4)).to_filename(path)
    else:
        (mrcfile.write if suffix == ".mrc" else tifffile.imwrite)(path, volume)
    assert open_pages(path)[0].pixels.size == volume.size
    for content in path.read_bytes()[: path.stat().st_size * 2 // 3], b"text":
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"^Cannot read [^\n]*$"):
            open_pages(path)


def test_a_missing_library_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "nd2", None)
    (tmp_path / "a.nd2").write_text("anything")
    assert_refused(tmp_path / "a.nd2", r"needs nd2: pip install '\.\[microscopy\]'")


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((6, 5, 7), {"byteorder": ">"}),
        ((6, 5, 7), {"compression": "zlib", "metadata": None}),
        ((3, 2, 5, 7), {"imagej": True, "truncate": True, "metadata": {"axes": "ZCYX"}}),
        ((2, 3, 5, 7), {"photometric": "rgb", "planarconfig": "separate"}),
        ((2, 5, 7, 3), {"ome": True, "tile": (16, 16), "metadata": {"axes": "TYXS"}}),
    ],
)
def test_a_tiff_in_pieces_gives_the_same_file(shape, options, tmp_path, monkeypatch):
    tifffile.imwrite(path := tmp_path / "a.tif", array := noise(shape, "uint16"), **options)
    write_image(tmp_path / "whole.tif", read_image(path))
    monkeypatch.setattr(lazy, "IN_MEMORY", 0)
    monkeypatch.setattr("tfunroll.io.picture.MAX_PIXELS", 110)
    assert_refused(path, "samples")
    write_image(tmp_path / "pieces.tif", *open_pages(path))
    assert (tmp_path / "pieces.tif").read_bytes() == (tmp_path / "whole.tif").read_bytes()
    assert_array_equal(tifffile.imread(tmp_path / "pieces.tif"), array)


@pytest.mark.parametrize("dialect", ["imagej", "ome"])
def test_a_tiff_past_the_classic_size_stays_readable(dialect, tmp_path, monkeypatch):
    monkeypatch.setattr("tfunroll.io.tiff.CLASSIC_BYTES", 0)
    tifffile.imwrite(tmp_path / "a.tif", SCENES[0], metadata={"axes": "TZCYX"}, **{dialect: True})
    with tifffile.TiffFile(rewrite(tmp_path / "a.tif")) as file:
        assert (file.is_bigtiff, len(file.pages) == 1) == (dialect == "ome", dialect == "imagej")
        assert_array_equal(file.asarray(), SCENES[0])


def test_other_tiffs_become_ome_by_the_name_of_the_output(tmp_path):
    metadata = {"axes": "TZCYX", "spacing": 300, "unit": "nm", "finterval": 2}
    tifffile.imwrite(
        tmp_path / "a.tif", SCENES[0], imagej=True, resolution=(0.01, 0.02), metadata=metadata
    )
    arrays, ome = as_ome(tmp_path / "a.tif")
    assert_array_equal(arrays, SCENES[:1])
    assert [said(ome, "Pixels", f"PhysicalSize{x}")[0] for x in "ZYX"] == ["0.3", "0.05", "0.1"]
    tifffile.imwrite(tmp_path / "b.tif", SCENES[0][0, :, 0], **GREY)
    assert_array_equal(as_ome(tmp_path / "b.tif")[0], [SCENES[0][:1, :, :1]])
    tifffile.imwrite(tmp_path / "c.tif", SCENES[0], **GREY)
    with pytest.raises(InputError, match=r"cannot hold axes other than .*; use \.tif"):
        as_ome(tmp_path / "c.tif")


@pytest.mark.parametrize(
    ("kind", "suffix", "order"), [("Nifti1Image", ".nii.gz", "<"), ("Nifti2Image", ".nii", ">")]
)
def test_nifti_comes_back_as_it_was(kind, suffix, order, tmp_path, on_disk):
    kind, data = getattr(nibabel, kind), noise((4, 5, 3, 2), "int16")
    affine = np.array([[0, -2, 0.1, 9], [1, 0, 0, 8], [0, 0, 3, 7], [0, 0, 0, 1]])
    image = kind(data, affine, kind.header_class(endianness=order), dtype="i2")
    image.header.set_slope_inter(0.5, -3)
    image.header["descrip"] = "Jane"
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"Jane"))
    image.to_filename(path := tmp_path / f"a{suffix}")
    (picture,) = open_pages(path)
    assert_array_equal(np.reshape(picture.pixels, data.T.shape), data.T)
    write_image(copy := tmp_path / f"b{suffix}", picture)
    assert nibabel.openers.Opener(copy).read() == nibabel.openers.Opener(path).read()
    write_image(copy := tmp_path / "c.nii", stripped(picture.as_float()))
    assert b"Jane" not in copy.read_bytes() and nibabel.load(copy).get_data_dtype().kind == "f"
    assert_array_equal(nibabel.load(copy).get_fdata(), 0.5 * data - 3)
    assert_array_equal(nibabel.load(copy).affine, nibabel.load(path).affine)
    with pytest.raises(InputError, match=r"scaling.*use \.nii"):
        write_image(tmp_path / "d.tif", picture)
    with pytest.raises(InputError, match="geometry"):
        write_image(copy, replace(picture, pixels=np.zeros((6, 10, 8, 1))))
