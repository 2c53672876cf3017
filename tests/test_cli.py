import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import tfunroll
from tfunroll.cli import batch, main
from tfunroll.io import read_pages
from tfunroll.io.mri import to_images, to_kspace
from tfunroll.simulate.masks import as_mask
from tfunroll.simulate.phantoms import phantom


def run(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


@pytest.fixture
def noisy(camera, rng, tmp_path, monkeypatch):
    """Saved as in.png in the working folder."""
    monkeypatch.chdir(tmp_path)
    pixels = (
        (60 + camera[:128, 64:192] / 2 + rng.normal(0, 10, (128, 128))).round().astype(np.uint8)
    )
    Image.fromarray(pixels).save("in.png")
    return pixels


def test_a_real_process_prints_its_result_and_no_start_up_noise(noisy):
    command = [sys.executable, "-m", "tfunroll", "denoise", "in.png", "-o", "out.png"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    expected = tfunroll.denoise(noisy)
    assert f"PSNR {expected.risk.psnr:.1f} dB" in process.stdout
    np.testing.assert_array_equal(Image.open("out.png"), expected.image)


def test_gaps_floats_strength_and_a_repeat_from_file_to_file(noisy, rng):
    pixels = np.int16(noisy)
    pixels[:9, :9] = 7
    tifffile.imwrite("gaps.tif", pixels, extratags=[(42113, "s", 0, "7", True)])
    run("denoise", "gaps.tif", "-o", "out.tif", "--float", "--strength", "0.5")
    expected = tfunroll.denoise(pixels, nodata=7, dtype="f4", strength=0.5).image
    np.testing.assert_array_equal(tifffile.imread("out.tif"), expected, strict=True)
    assert np.all(expected[:9, :9] == 7)
    assert "float" in run("denoise", "in.png", "-o", "out.png", "--float").stderr

    first, second = rng.normal(expected, 20, (2, *noisy.shape))
    np.save("first.npy", first), np.save("second.npy", second)
    words = "denoise", "first.npy", "--repeat", "second.npy", "--json", "--overwrite", "-o"
    risk = json.loads(run(*words, "out.npy").stdout)["risk"]
    assert risk["rmse"] == tfunroll.denoise(first, repeat=second).risk.rmse
    assert "never overwritten" in run(*words, "second.npy").stderr


def test_a_folder_shares_one_noise_for_each_stain(noisy, rng):
    Path("frames").mkdir()
    for name in "ab":
        stains = rng.normal(500, np.reshape([5, 40], (2, 1, 1)), (3, 2, 64, 64)).astype("u2")
        tifffile.imwrite(f"frames/{name}.tif", stains, imagej=True, metadata={"axes": "TCYX"})
    shutil.copy("in.png", "frames")
    lines = run("denoise", "frames", "-o", "out", "--share-noise", "--float", "--json").stdout
    first, second, other = (json.loads(line)["sigma"] for line in lines.splitlines())
    assert first == second == pytest.approx(np.sqrt((25 + 1600) / 2), rel=0.05)
    assert other == pytest.approx(10, rel=0.1) and tifffile.imread("out/in.tif").dtype == "f4"
    assert tifffile.imread("out/a.tif")[:, 0].std() < 1


def test_a_failure_to_start_is_shown(tmp_path):
    (tmp_path / "keras.py").write_text("import os; os.write(2, b'the cause'); raise ImportError")
    command = [sys.executable, "-c", "import tfunroll; tfunroll.denoise"]
    process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert process.stderr.startswith("the cause") and "ImportError" in process.stderr


def test_help_imports_nothing_heavy():
    script = "import sys, tfunroll.cli, train.denoise; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_json_and_error_maps(noisy):
    arguments = ("denoise", "in.png", "-o", "out.png", "--sigma", "10", "--overwrite")
    record = json.loads(run(*arguments, "--json", "--error-map", "map.tif").stdout)
    expected = tfunroll.denoise(noisy, 10).risk
    assert record["risk"]["method"] == "SURE"
    assert record["risk"]["interval"] == pytest.approx(expected.interval)
    np.testing.assert_allclose(tifffile.imread("map.tif"), expected.error_map)
    assert run(*arguments, "--error-map", "map.png").exit_code == 0
    assert Image.open("map.png").width > 128
    assert run("denoise", "in.png", "-o", "new/").exit_code == 0 and Path("new/in.png").exists()


def test_a_folder_is_mirrored_and_a_bad_file_does_not_stop_the_rest(noisy):
    Path("shots/day 1").mkdir(parents=True)
    shutil.copy("in.png", "shots/day 1/снимок.PNG")
    tifffile.imwrite("shots/stack.tif", np.stack([noisy] * 2).astype(np.uint16) * 200)
    Path("shots/broken.jpg").write_text("no")
    Path("shots/notes.txt").write_text("stray")
    for _ in range(2):
        result = run("denoise", "shots", "-o", "shots/out", "--no-risk", "--overwrite")
        assert result.exit_code == 1 and "broken.jpg" in result.stderr and "1 of 3" in result.stderr
    assert Image.open("shots/out/day 1/снимок.PNG").size == (128, 128)
    stack = tifffile.imread("shots/out/stack.tif")
    assert (stack.shape, stack.dtype) == ((2, 128, 128), np.uint16)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.png -o out.png", "no such file"),
        ("text.png -o out.png", "text.png"),
        ("empty -o out", "no image"),
        ("nan.npy -o out.npy", "NaN"),
        ("in.png -o out.png --sigma -1", "sigma must be"),
        ("in.png -o out.png --model missing", "neither a shipped model"),
        ("in.png -o in.png --overwrite", "never overwritten"),
        ("in.png -o link.png --overwrite", "never overwritten"),
        ("in.png -o . --overwrite", "never overwritten"),
        (". -o .", "never overwritten"),
        ("in.png -o out.png --error-map in.png --overwrite", "never overwritten"),
        ("in.png -o out.png --error-map out.png", "two results"),
        ("in.png -o out.png --error-map map.doc", "an error map is"),
        ("in.png -o text.png", "--overwrite"),
        ("in.png -o out.doc", "out.doc"),
        ("in.png -o out.png --model deblur", "trained to deblur"),
        ("deblur in.png -o out.png --kernel blob:3", "gaussian:SIGMA"),
        ("deblur in.png -o out.png --kernel nan.npy", "NaN"),
        ("deblur nan.npy -o in.png --kernel in.png --overwrite", "never overwritten"),
        ("upscale in.png -o out.png --factor 8", "2, 3 or 4"),
        ("evaluate denoise in.png --factor 2", "does not apply"),
    ],
)
def test_bad_input_gets_one_line_and_nothing_is_touched(arguments, message, noisy):
    def snapshot():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    Path("empty").mkdir()
    Path("text.png").write_text("not a picture")
    Path("link.png").symlink_to("in.png")
    np.save("nan.npy", np.full((9, 9), np.nan))
    before = snapshot()
    words = arguments.split()
    result = run(*words) if words[0] in main.commands else run("denoise", *words)
    assert result.exit_code == 1 and message in result.stderr and result.stderr.count("\n") == 1
    assert snapshot() == before


def test_evaluate_agrees_with_scikit_image(camera, tmp_path, shipped):
    Image.fromarray(camera.astype(np.uint8)).save(tmp_path / "camera.png")
    scores = json.loads(run("evaluate", "denoise", str(tmp_path), "--json").stdout)
    noisy = camera + 25 * np.random.default_rng(0).standard_normal(camera.shape, np.float32)
    denoised = tfunroll.denoise(noisy, 25).image.clip(0, 255)
    for name, metric in {"psnr": peak_signal_noise_ratio, "ssim": structural_similarity}.items():
        assert scores[name] == pytest.approx(metric(camera, denoised, data_range=255), abs=1e-3)


def test_deblur_skips_a_kernel_kept_among_the_pictures(noisy):
    Image.fromarray(np.eye(3, dtype=np.uint8)).save("psf.png")
    result = run("deblur", ".", "-o", "out", "--kernel", "psf.png")
    assert "measurement RMSE" in result.stdout and "PSNR" not in result.stdout
    assert [path.name for path in Path("out").iterdir()] == ["in.png"]
    np.testing.assert_array_equal(Image.open("out/in.png"), tfunroll.deblur(noisy, np.eye(3)).image)


def test_upscale_keeps_alpha_and_the_physical_size(noisy):
    grey, alpha = noisy[:16, :16], np.tril(np.full((16, 16), 255, np.uint8))
    exif = Image.Exif()
    exif[282] = exif[283] = 100
    Image.fromarray(np.dstack([grey, alpha])).save("logo.png", dpi=(100, 100), exif=exif)
    stack = np.stack([grey] * 2).astype(np.uint16)
    tifffile.imwrite("a.ome.tif", stack, metadata={"PhysicalSizeX": 0.6, "axes": "ZYX"})
    tifffile.imwrite("imagej.tif", stack, imagej=True, resolution=(5, 5))
    for name in ("logo.png", "a.ome.tif", "imagej.tif"):
        assert run("upscale", name, "-o", "big/", "--factor", "3", "--no-risk").exit_code == 0
    logo = Image.open("big/logo.png")
    far_from_clear = np.s_[33:, :15]
    enlarged = tfunroll.upscale(grey, 3).image[far_from_clear]
    np.testing.assert_allclose(
        np.asarray(logo, float)[far_from_clear][..., 0].mean(), enlarged.mean(), atol=1
    )
    np.testing.assert_array_equal(np.asarray(logo)[1::3, 1::3, 1], alpha)
    assert logo.info["dpi"][0] == pytest.approx(300, abs=0.1) and logo.getexif()[282] == 300
    with tifffile.TiffFile("big/a.ome.tif") as ome, tifffile.TiffFile("big/imagej.tif") as imagej:
        assert ome.series[0].shape == imagej.series[0].shape == (2, 48, 48)
        pixels = tifffile.xml2dict(ome.ome_metadata)["OME"]["Image"]["Pixels"]
        assert pixels["PhysicalSizeX"] == pytest.approx(0.2)
        assert imagej.pages[0].resolution == (15, 15)


@pytest.mark.parametrize(
    "arguments", ["deblur --kernel disk:2 --boundary open", "upscale --factor 3"]
)
def test_evaluate_scores_each_task(arguments, camera, tmp_path):
    Image.fromarray(camera[:128, 64:192].astype(np.uint8)).save(tmp_path / "camera.png")
    scores = json.loads(run("evaluate", *arguments.split(), str(tmp_path), "--json").stdout)
    assert scores["psnr"] > scores["input_psnr"] + 1 > 21


def test_evaluate_undersamples_kspace_and_shows_zero_filling_beside_it(tmp_path, rng):
    image = 1e-6 * phantom(96, rng)
    np.save(tmp_path / "full.npy", to_kspace(image))
    arguments = "evaluate", "mri", str(tmp_path), "--mask", "poisson:25"
    scores = json.loads(run(*arguments, "--json").stdout)
    mask = as_mask("poisson:25", image.shape, np.random.default_rng(0))
    zero_filled = np.abs(to_images(mask * to_kspace(image)))
    expected = peak_signal_noise_ratio(image, zero_filled, data_range=image.max())
    assert scores["input_psnr"] == pytest.approx(expected, abs=0.01)
    assert scores["nmse"] < scores["input_nmse"] / 4 and scores["ssim"] > scores["input_ssim"]
    table = run(*arguments, "--picture", str(tmp_path / "shown.png")).stdout
    assert "zero-filled" in table and "NMSE" in table and (tmp_path / "shown.png").exists()


def test_models_names_the_data_and_its_terms():
    listing = run("models").stdout
    assert "denoise" in listing and "Berkeley" in listing and "non-commercial" in listing


def test_files_as_people_save_them_keep_their_size_and_type(data, tmp_path):
    for source in sorted((data / "formats/images").iterdir()):
        if not source.name.startswith("Landscape"):  # Large, and read in test_io_images.py.
            result = run("denoise", str(source), "-o", str(tmp_path), "--json")
            assert result.exit_code == 0, result.stderr
            for before, after in zip(
                *map(read_pages, (source, tmp_path / source.name)), strict=True
            ):
                assert after.pixels.shape == before.pixels.shape
                assert after.pixels.dtype == before.pixels.dtype
                np.testing.assert_array_equal(after.alpha, before.alpha)


def test_unlike_pages_are_restored_one_by_one(noisy):
    pages = [noisy, noisy[:64, :80].astype(np.uint16) * 100]
    with tifffile.TiffWriter("pages.tif") as file:
        for page in pages:
            file.write(page)
    assert "page 2: white noise" in run("denoise", "pages.tif", "-o", "out.tif").stdout
    for at, page in enumerate(pages):
        restored = tifffile.imread("out.tif", key=at)
        np.testing.assert_array_equal(restored, tfunroll.denoise(page).image)


def test_a_folder_is_read_and_written_while_it_is_restored(tmp_path, monkeypatch):
    for name in "abc":
        Image.new("L", (4, 4), ord(name)).save(tmp_path / f"{name}.png")
    # Restoring b, reading c and writing a all have to be under way for any of them to go on.
    together = threading.Barrier(3, timeout=30)

    def meeting(function, name):
        def wrapper(path, *more):
            if path.stem == name:
                together.wait()
            return function(path, *more)

        return wrapper

    monkeypatch.setattr(batch, "read_pages", meeting(batch.read_pages, "c"))
    monkeypatch.setattr(batch, "write_image", meeting(batch.write_image, "a"))
    restore = meeting(lambda _, picture: (picture, {}), "b")
    out = tmp_path / "out"
    batch.restore_files(lambda job, x: restore(job.source, x), tmp_path, str(out), False, True)
    assert [Image.open(out / f"{name}.png").getpixel((0, 0)) for name in "abc"] == [97, 98, 99]


def test_colour_under_transparent_pixels_does_not_tint_an_enlargement(tmp_path):
    inside = np.hypot(*np.mgrid[-12:12, -12:12])[..., None] < 8
    cut_out = np.where(inside, [200, 120, 40, 255], [0, 255, 0, 0]).astype(np.uint8)
    Image.fromarray(cut_out).save(tmp_path / "in.png")
    run = CliRunner().invoke(main, ["upscale", f"{tmp_path}/in.png", "-o", f"{tmp_path}/out.png"])
    assert run.exit_code == 0, run.output
    large = np.array(Image.open(tmp_path / "out.png"), int)
    assert np.abs(large[large[..., 3] > 0][:, :3] - [200, 120, 40]).max() <= 1
