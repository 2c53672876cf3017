"""With a stand-in for the network: these tests are about files."""

import json
import math
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import click
import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from PIL import ExifTags, Image

from tfunroll.cli import batch
from tfunroll.cli.conventions import Command
from tfunroll.cli.files import IMAGES, plan
from tfunroll.cli.restoring import PATH, restoring_command
from tfunroll.io import Picture, atomic, read_image, write_image
from tfunroll.io.audio import Shape, write_audio
from tfunroll.io.mri import Scan, write_images
from tfunroll.models.card import find_folder

needs_a_full_disk = pytest.mark.skipif(not Path("/dev/full").exists(), reason="no /dev/full")


def save(path, value):
    write_image(path, Picture(np.full((1, 4, 4, 1), value, np.uint8)))


def contents(folder="out"):
    return {path.name: read_image(path).pixels.max() for path in Path(folder).glob("*.png")}


def interrupt():
    raise KeyboardInterrupt


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command that adds σ, and calls `during[name]` while it restores that file."""
    monkeypatch.chdir(tmp_path)
    for name, value in zip("abc", (10, 20, 30), strict=True):
        save(f"in/{name}.png", value)

    def invoke(arguments="in -o out", **during):
        @restoring_command("denoise")
        @click.option("--error-map", "sidecar", type=PATH)
        def command(model, server, sigma, risk, **files):
            def restore(job, picture):
                restored.append(job.source.stem)
                if job.sidecar:
                    save(job.sidecar, 0)
                during.get(job.source.stem, lambda: None)()
                record = {"sigma": sigma or 0, "noise": "no", "psnr": [math.inf, math.nan]}
                picture.pixels[...] += int(sigma or 0)
                return picture, record

            batch.restore_files(restore, **files)

        restored = []
        result = CliRunner().invoke(command, arguments, catch_exceptions=False)
        result.restored = "".join(restored)
        return result

    return invoke


@pytest.mark.parametrize("options", ["", "--overwrite", "--error-map maps"])
def test_an_interrupted_run_carries_on(run, options):
    arguments = f"in -o out --sigma 1 --json {options}"
    assert run(arguments, c=interrupt).exit_code == 1
    result = run(arguments)
    assert (result.exit_code, result.restored) == (0, "c") and "2 of 3" in result.stderr
    assert contents() == {"a.png": 11, "b.png": 21, "c.png": 31}
    records = [json.loads(line) for line in result.stdout.splitlines()]
    assert [Path(record["output"]).stem for record in records] == ["a", "b", "c"]
    assert [record["psnr"] for record in records] == [[None, None]] * 3
    assert list(Path().rglob(".*")) == []
    assert "exists; add --overwrite" in run("in -o out --sigma 1").stderr


def test_a_run_that_was_killed_in_mid_line_carries_on(run):
    run(c=interrupt)
    (journal,) = Path("out").glob(".*")
    journal.write_bytes(journal.read_bytes()[:-20])
    assert run().restored == "bc"


def test_only_failed_and_changed_inputs_are_done_again(run):
    Path("in/c.png").write_text("broken")
    assert "1 of 3 files failed" in run().stderr
    save("in/c.png", 33)
    before = Path("in/a.png").stat()
    save("in/a.png", 12)
    os.utime("in/a.png", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run().restored == "ac"
    assert contents() == {"a.png": 12, "b.png": 20, "c.png": 33}


@pytest.mark.parametrize("name", ["a.png", "c.png"])
def test_the_users_own_file_is_neither_a_result_nor_replaced(run, name):
    run(c=interrupt)
    save(f"out/{name}", 99)
    result = run()
    assert result.stderr == f"Error: {Path('out', name)} exists; add --overwrite to replace it\n"
    assert contents()[name] == 99
    assert run("in -o out --overwrite").exit_code == 0
    assert contents() == {"a.png": 10, "b.png": 20, "c.png": 30}


def test_another_runs_results_are_not_taken_over(run):
    run("in -o out --sigma 1", c=interrupt)
    assert "exists" in run("in -o out --sigma 2").stderr
    run("in -o out --sigma 2 --overwrite", b=interrupt)
    assert run("in -o out --sigma 1 --overwrite").restored == "ac"
    assert contents() == {"a.png": 11, "b.png": 21, "c.png": 31}


def test_results_of_a_model_that_has_changed_are_not_taken_over(run):
    shutil.copytree(find_folder("denoise"), "mine")
    run("in -o out --model mine", c=interrupt)
    Path("mine/model.keras").write_text("trained further")
    assert "exists" in run("in -o out --model mine").stderr


def test_work_that_writes_as_it_goes_carries_on(run):
    @click.command(cls=Command)
    def command():
        def work(job):
            started.append(job.source.stem)
            if started == ["a", "b"]:
                interrupt()
            save(job.output, 1)
            return {}

        batch.work_through(plan(Path("in"), "out", None, False, [], IMAGES), work, True)

    started = []
    assert [CliRunner().invoke(command).exit_code for _ in range(2)] == [1, 0]
    assert started == ["a", "b", "b", "c"]


def test_unsupported_files_are_named(run):
    for name in "in/photo.heic", "in/.hidden", "in/out/notes.txt":
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    result = run("in -o in/out")
    assert result.stderr == f"Passed over {Path('in/photo.heic')}: not a supported type\n"
    assert (result.exit_code, result.restored) == (0, "abc")


def test_a_second_run_into_a_folder_is_refused(run):
    def second_run():
        command = [sys.executable, "-m", "tfunroll", "denoise", "in", "-o", "out", "--overwrite"]
        errors.append(subprocess.run(command, capture_output=True, text=True).stderr)

    errors = []
    assert run(a=second_run).exit_code == 0
    assert errors == ["Error: another run is writing to out\n"]


@pytest.mark.parametrize("arguments", ["in -o out", "in/b.png -o out/ --overwrite"])
def test_an_output_that_is_written_meanwhile_is_kept(run, arguments):
    def other_run():
        (thread := threading.Thread(target=save, args=("out/b.png", 99))).start()
        thread.join()

    result = run(arguments, b=other_run)
    assert result.exit_code == 1 and "something else wrote" in result.stderr
    assert contents()["b.png"] == 99


def fill_the_disk(patch, name=None):
    def on_a_full_disk(path):
        draft = sibling(path)
        if name in (None, path.name):
            draft.symlink_to("/dev/full")
        return draft

    sibling = atomic._hidden_sibling
    patch.setattr(atomic, "_hidden_sibling", on_a_full_disk)


@needs_a_full_disk
def test_a_full_disk_stops_a_run_that_then_carries_on(run):
    with pytest.MonkeyPatch.context() as patch:
        fill_the_disk(patch, "b.png")
        errors = run().stderr
    assert "b.png: the disk is full" in errors and errors.count("\n") == 1
    assert contents() == {"a.png": 10}
    assert run().restored == "bc"


@needs_a_full_disk
@pytest.mark.parametrize(
    "suffix", ["png", "jpg", "webp", "tif", "npy", "wav", "flac", "cfl", "nii"]
)
def test_a_full_disk_is_called_that_in_any_format(tmp_path, monkeypatch, suffix):
    @click.command(cls=Command)
    def command():
        path, ones = tmp_path / f"a.{suffix}", np.ones((1, 256, 256), np.float32)
        if suffix in ("wav", "flac"):
            write_audio(path, [ones.reshape(-1, 1)], Shape(8000, ones.size, 1))
        elif suffix in ("cfl", "nii"):
            write_images(path, ones, Scan((1, 1, 256, 256), ones.__getitem__, True, ()))
        else:
            write_image(path, Picture(np.uint8(ones[..., None])))

    fill_the_disk(monkeypatch)
    assert CliRunner().invoke(command).stderr.endswith(": the disk is full\n")
    assert list(tmp_path.iterdir()) == []


def test_metadata_is_stripped_on_request_and_the_scale_stays(run):
    exif, stack = Image.Exif(), np.ones((2, 5, 7), np.uint16)
    exif[ExifTags.Base.Artist] = "Jane"
    Image.new("RGB", (4, 4)).save("in/phone.jpg", exif=exif, dpi=(300, 300), icc_profile=b"colour")
    tifffile.imwrite("in/plain.tif", stack, description="Jane", metadata={"owner": "Jane"})
    imagej = {"axes": "ZYX", "spacing": 0.5, "Info": "Jane", "Labels": ["Jane"] * 2}
    tifffile.imwrite("in/imagej.tif", stack, imagej=True, metadata=imagej)
    ome = {"axes": "ZYX", "PhysicalSizeX": 0.6, "Name": "Jane", "Description": "Jane"}
    tifffile.imwrite("in/a.ome.tif", stack, metadata=ome | {"Channel": {"Name": "Jane"}})
    for arguments, named in ("in -o kept", 4), ("in -o out --strip-metadata", 0):
        assert run(arguments).exit_code == 0
        files = [path.read_bytes() for path in Path(arguments.split()[2]).iterdir()]
        assert sum(b"Jane" in each or "Jane".encode("utf-16-le") in each for each in files) == named
    phone = read_image("out/phone.jpg")
    assert (phone.dpi, phone.icc_profile) == ((300, 300), b"colour")
    with tifffile.TiffFile("out/a.ome.tif") as ome, tifffile.TiffFile("out/imagej.tif") as imagej:
        assert ome.series[0].axes == imagej.series[0].axes == "ZYX"
        assert 'PhysicalSizeX="0.6"' in ome.ome_metadata
        assert imagej.imagej_metadata["spacing"] == 0.5
