"""Stacks from file to file. Filters stand in for the networks, and SciPy says what they give."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import microscope_files as files
import nibabel
import numpy as np
import pytest
import scipy.ndimage
import tifffile
from click.testing import CliRunner
from image_files import noise
from numpy.testing import assert_allclose, assert_array_equal

import tfunroll
from tfunroll.cli import deconvolving, main, pieces
from tfunroll.io import lazy
from tfunroll.noise.description import WhiteNoise
from tfunroll.restore.volumes import DEPTH_REACH
from tfunroll.risk.report import Risk

SCENES = list(noise((2, 2, 4, 2, 5, 7), "uint8").astype("uint16"))
GREY = {"photometric": "minisblack"}


def run(line, status=0):
    result = CliRunner().invoke(main, line, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def refusal(line):
    before = sorted(Path().rglob("*"))
    message = run(line, 1).stderr
    assert message.count("\n") == 1 and sorted(Path().rglob("*")) == before
    return message


def brightest(array, axis):
    return scipy.ndimage.maximum_filter1d(array, 2 * DEPTH_REACH + 1, axis)


def result_of(image, given, sigma):
    """Its error is the input's value, so that a map shows where it was put."""
    if not given.any():
        return tfunroll.Result(image, 0, (), lambda: Risk(rss=0, reason="blank"))
    rmse = float(np.sqrt(np.mean(np.square(given, dtype=float))))
    psnr = -20 * np.log10(rmse)
    risk = Risk(rmse, psnr, (psnr - 1, psnr + 1), np.float32(given), given.size, 1, rmse, 2, "SURE")
    return tfunroll.Result(image, sigma or 2, (WhiteNoise(2),), lambda: risk)


@pytest.fixture(autouse=True)
def calls(tmp_path, monkeypatch):
    def denoise(image, sigma, model, dtype, depth_axis=None, **_):
        calls.append(SimpleNamespace(image=image, sigma=sigma))
        restored = image if depth_axis is None else brightest(image, depth_axis)
        return result_of(restored.astype(dtype), image, sigma)

    def deblur(image, kernel, sigma=None, *_, depth_axis=None, **__):
        calls.append(SimpleNamespace(image=image, kernel=kernel, depth_axis=depth_axis))
        doubled = 2 * np.float32(image)
        fits = doubled.max() <= np.iinfo(image.dtype).max
        return result_of(doubled.astype(image.dtype) if fits else doubled, image, sigma)

    calls = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(vars(tfunroll), "denoise", denoise)
    monkeypatch.setitem(vars(tfunroll), "deblur", deblur)
    return calls


@pytest.mark.parametrize(
    ("axes", "option", "axis"),
    [
        ("TZCYX", "", 1),
        ("TCYX", "", 0),
        ("YXZ", "", 2),
        ("TZCYX", "--no-depth", None),
        ("QYX", "", None),
        ("QCYX", "--depth", 0),
        ("CYX", "--depth", None),
    ],
)
def test_depth_follows_the_files_axes(axes, option, axis):
    stack = noise((2, 3, 5, 6, 7)[-len(axes) :])
    tifffile.imwrite("a.tif", stack, metadata={"axes": axes}, **GREY)
    said = run(f"denoise a.tif -o b.tif {option}").stdout
    assert_array_equal(tifffile.imread("b.tif"), stack if axis is None else brightest(stack, axis))
    assert ("along" in said) == (axis is not None)


@pytest.mark.parametrize("in_memory", [0, 1 << 20])
def test_slabs_give_the_result_and_the_figures_of_the_whole(in_memory, calls, monkeypatch):
    monkeypatch.setattr(lazy, "IN_MEMORY", in_memory)
    monkeypatch.setitem(main.commands["denoise"].callback.__globals__, "SLAB", 5 * DEPTH_REACH * 12)
    stack = (
        noise((100, 3, 3, 4), "float32") * np.linspace(1, 9, 100, dtype="f4")[:, None, None, None]
    )
    stack[:, 1], stack[:, 2] = 0, np.nan
    tifffile.imwrite("a.ome.tif", stack, metadata={"axes": "ZCYX", "PhysicalSizeZ": 0.5}, **GREY)
    risk = json.loads(run("denoise a.ome.tif -o b.tif --json --error-map e.ome.tif").stdout)["risk"]
    assert_array_equal(tifffile.imread("b.tif"), brightest(stack, 0))
    assert_array_equal(tifffile.imread("e.ome.tif"), np.nan_to_num(stack))
    assert b'PhysicalSizeZ="0.5"' in Path("e.ome.tif").read_bytes()
    assert max(len(call.image) for call in calls) <= 5 * DEPTH_REACH
    assert risk["rmse"] == pytest.approx(np.sqrt(np.mean(stack[:, 0] ** 2)))
    assert risk["psnr"] == pytest.approx(-20 * np.log10(risk["rmse"]))
    assert risk["rss"] == pytest.approx(stack[:, 0].size)
    assert sorted(path.name for path in Path().iterdir()) == ["a.ome.tif", "b.tif", "e.ome.tif"]


def test_the_real_networks_from_file_to_file(monkeypatch, rng):
    for name in "denoise", "deblur":
        monkeypatch.delitem(vars(tfunroll), name)
    stack = rng.poisson(np.linspace(20, 200, 32), (4, 32, 32)).astype("u2")
    files.write_nd2(Path("a.nd2"), [stack[None, :, None]])
    optics = tfunroll.Optics(1.2, 0.461, 1.333, files.VOXEL, "confocal")
    for name, arguments in ("denoise", ()), ("deblur", (optics,)):
        run(f"{name} a.nd2 -o {name}.tif --no-risk --sigma 10")
        expected = getattr(tfunroll, name)(stack, *arguments, 10, depth_axis=0).image
        assert_array_equal(tifffile.imread(f"{name}.tif"), expected)


def test_a_stack_that_is_damaged_in_its_middle_leaves_nothing(monkeypatch):
    monkeypatch.setattr(lazy, "IN_MEMORY", 0)
    tifffile.imwrite("a.tif", noise((9, 8, 8)), compression="zlib")
    with tifffile.TiffFile("a.tif", mode="r+") as file:
        file.filehandle.seek(file.pages[4].dataoffsets[0])
        file.filehandle.write(bytes(9))
    assert "Cannot read a.tif: it is damaged" in refusal("denoise a.tif -o new/b.tif")


def test_a_folder_of_microscopes_files():
    Path("in").mkdir()
    for name in "a.czi", "a.nd2", "b.lif", "c.ome.zarr":
        files.WRITERS[name[1:]](Path("in", name), SCENES)
    Path("in/d.lif").write_text("broken")
    result = run("denoise in -o out --error-map maps", 1)
    assert "\n B: white noise" in result.stdout and result.stderr.count("\n") == 2
    names = ["a.czi.ome.tif", "a.nd2.ome.tif", "b.ome.tif", "c.ome.tif"]
    assert sorted(path.name for path in Path("out").glob("*.tif")) == names
    assert len(list(Path("maps").glob("*.png"))) == 4
    assert_array_equal(tifffile.imread("out/b.ome.tif", series=1), brightest(SCENES[1], 1))
    # Of those that are done, only the store that has changed is done again.
    files.write_zarr(Path("in/c.ome.zarr"), SCENES[:1])
    assert "3 of 5 files are done" in run("denoise in -o out --error-map maps", 1).stderr
    assert "-> one/c.ome.tif" in run("denoise in/c.ome.zarr -o one/").stdout
    assert "use .ome.tif" in refusal("denoise in/a.czi -o a.czi")
    assert "cannot hold 2 pages" in refusal("denoise in/a.czi -o a.png")


def test_nifti_keeps_its_geometry_and_is_spoken_of_in_its_own_units(calls):
    stored = noise((5, 6, 20, 2), "uint8")
    image = nibabel.Nifti1Image(stored, np.diag([-1, 2, 3, 1]))
    image.header.set_slope_inter(10, 7)
    image.to_filename("a.nii.gz")
    line = "denoise a.nii.gz -o out/ --sigma 30 --error-map e.nii --json"
    record, restored, errors = (
        json.loads(run(line).stdout),
        *map(nibabel.load, ["out/a.nii.gz", "e.nii"]),
    )
    assert_array_equal(restored.get_fdata(), 10.0 * brightest(stored, 2) + 7)
    assert_array_equal(errors.get_fdata(), 10.0 * stored)
    assert_array_equal([restored.affine, errors.affine], [image.affine] * 2)
    assert (restored.get_data_dtype(), calls[0].sigma, record["sigma"]) == (
        "u1",
        3,
        pytest.approx(30),
    )
    assert record["risk"]["rmse"] == pytest.approx(10 * np.sqrt(np.mean(stored**2.0)))


def test_each_channel_gets_the_optics_of_the_file_unless_options_say_otherwise(calls):
    files.write_nd2(Path("a.nd2"), SCENES[:1])
    assert "PSF: confocal, NA 1.2, immersion 1.333, 509 nm" in run("deblur a.nd2 -o out/").stdout
    assert_array_equal(tifffile.imread("out/a.ome.tif"), 2 * SCENES[0])
    assert_array_equal(calls[1].image[..., 0], SCENES[0][0, :, 1])
    expected = [tfunroll.Optics(1.2, x, 1.333, files.VOXEL, "confocal") for x in (0.461, 0.509)]
    assert [call.kernel for call in calls] == expected * 2
    run("deblur a.nd2 -o b.tif --wavelength 500,600 --immersion oil --modality widefield")
    assert calls[-1].kernel == tfunroll.Optics(1.2, 0.6, 1.515, files.VOXEL)
    run("deblur a.nd2 -o c.tif --kernel disk:1")
    assert calls[-1].depth_axis is None


def test_a_snapshot_among_the_stacks_of_a_project_is_kept():
    files.write_lif(Path("a.lif"), [snapshot := SCENES[0][:1, :1], SCENES[1]])
    assert "A: left as it is" in run("deblur a.lif -o b.tif --depth").stdout
    assert_array_equal(tifffile.imread("b.tif", series=0), snapshot.squeeze())
    assert_array_equal(tifffile.imread("b.tif", series=1), 2 * SCENES[1])


def test_the_kernels_of_all_pieces_are_saved(monkeypatch):
    def deblur(image, *_, **__):
        side = 1 + 2 * int(image.max())
        return replace(result_of(image, image, None), kernel=np.ones((len(image), side, side)))

    monkeypatch.setitem(vars(tfunroll), "deblur", deblur)
    monkeypatch.setattr(pieces, "Cutting", partial(pieces.Cutting, budget=1))
    tifffile.imwrite("a.tif", np.uint8([1, 2])[:, None, None] * np.ones((5, 6), "u1"))
    run("deblur a.tif -o b.tif --save-kernel k.tif")
    assert_array_equal(tifffile.imread("k.tif"), [np.pad(np.ones((3, 3)), 1), np.ones((5, 5))])


def test_peaks_that_outgrow_the_type_make_the_whole_file_float(monkeypatch):
    monkeypatch.setattr(lazy, "IN_MEMORY", 0)
    monkeypatch.setattr(deconvolving, "BUDGET", 1)
    tifffile.imwrite("a.tif", stack := np.uint8(np.arange(200)[:, None, None] * np.ones((5, 6))))
    optics = "--na 1 --wavelength 500 --immersion water --voxel-size 0.3,0.1,0.1"
    assert "b.tif is float32" in run(f"deblur a.tif -o b.tif {optics}").stderr
    assert_array_equal(tifffile.imread("b.tif"), 2 * np.float32(stack), strict=True)


def test_a_measured_psf_is_taken_by_channel_and_put_on_the_stacks_grid(calls):
    def spot(depth, width):
        z, y, x = np.ogrid[-12:13, -12:13, -12:13]
        return np.float32(np.exp(-((z / depth) ** 2 + (y**2 + x**2) / width**2) / 2))

    files.write_nd2(Path("a.nd2"), SCENES[:1])
    metadata = {"axes": "CZYX", "PhysicalSizeZ": 0.15, "PhysicalSizeY": 0.1, "PhysicalSizeX": 0.1}
    tifffile.imwrite("psf.ome.tif", [spot(3, 1), spot(3, 2)], metadata=metadata)
    assert "resampled" in run("deblur a.nd2 -o b.tif --kernel psf.ome.tif").stdout
    for call, width in zip(calls, (1, 2), strict=False):
        expected = spot(1.5, width)[5:-5]
        assert_allclose(call.kernel / call.kernel.max(), expected, atol=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("a.tif --depth", "give --na, --wavelength, --immersion, --voxel-size"),
        ("a.tif --wavelength 0.5", "nanometres"),
        ("a.tif --voxel-size 1,x", "Z,Y,X"),
        ("a.tif --immersion milk", "water"),
        ("a.nd2 --wavelength 400,500,600", "one for each channel (2)"),
        ("a.nd2 --na 1.4", "needs an immersion index above it"),
        ("a.nd2 --na 1 --kernel a.tif", "not both"),
        ("a.nd2 --depth --kernel disk:2", "3-D PSF"),
        ("a.nd2 --no-depth --kernel a.tif", "2-D kernel"),
        ("a.tif --kernel a.nd2", "a PSF is one stack"),
        ("movie.tif --kernel a.tif", "not a z-stack"),
    ],
)
def test_deconvolution_says_what_it_lacks(options, message):
    files.write_nd2(Path("a.nd2"), SCENES[:1])
    tifffile.imwrite("a.tif", noise((5, 6, 7)))
    tifffile.imwrite("movie.tif", noise((5, 6, 7)), metadata={"axes": "TYX"})
    assert message in refusal(f"deblur -o b.tif {options}")
