"""The command line on large inputs: its time and its peak memory, with the error estimate."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import numpy as np
import skimage.data
import soundfile
from PIL import Image

from benchmarks.common import run_python
from benchmarks.speed import KERNEL
from tfunroll.io import Picture, write_image
from tfunroll.io.mri import to_kspace
from tfunroll.simulate.masks import as_mask
from tfunroll.simulate.scanner import random_coils
from tfunroll.types import Array

Runs = Iterator[tuple[str, list[object]]]
"""A title and the arguments of `tfunroll`, once the input is in place."""

rng = np.random.default_rng(0)


def photograph(height: int, width: int) -> Array:
    scene = np.tile(skimage.data.astronaut(), (height // 512 + 1, width // 512 + 1, 1))
    noise = 15 * rng.standard_normal((height, width, 3), np.float32)
    return (scene[:height, :width] + noise).round().clip(0, 255).astype(np.uint8)


def pictures(folder: Path, *command: str) -> Runs:
    for sides in (1000, 1000), (4000, 6000):
        write_image(folder / "in.tif", Picture(photograph(*sides)[None]))
        yield "{}x{} in RGB".format(*sides), [*command, folder / "in.tif", "-o", folder / "out.tif"]


def small_files(folder: Path) -> Runs:
    (folder / "in").mkdir()
    for index in range(1000):
        picture = Image.fromarray(photograph(*rng.integers(48, 160, 2)))
        picture.convert("L" if index % 2 else "RGB").save(folder / f"in/{index}.png")
    yield "1,000 PNGs of 48 to 159 pixels a side", ["denoise", folder / "in", "-o", folder / "out"]


def volume(folder: Path) -> Runs:
    stack = photograph(200 * 256, 256)[..., 0].reshape(200, 256, 256)
    write_image(folder / "in.tif", Picture(stack[..., None]))
    yield "200 slices of 256x256", ["denoise", folder / "in.tif", "-o", folder / "out.tif"]
    mask = as_mask("random-lines:25", (256, 256), rng)
    for coils in (1, 8):
        maps = random_coils(coils, (256, 256), rng) if coils > 1 else 1
        np.save(folder / "in.npy", to_kspace(maps * stack[:, None].astype(np.complex64)) * mask)
        axes = "--slice-axis=0", "--coil-axis=1"
        yield f"{coils}-coil k-space", ["mri", folder / "in.npy", "-o", folder / "out.nii", *axes]


def hour(folder: Path) -> Runs:
    soundfile.write(folder / "in.wav", rng.integers(-3000, 3000, 3600 * 16_000, np.int16), 16_000)
    yield "an hour at 16 kHz", ["speech", "measure", folder / "in.wav", "-o", folder / "in.npz"]
    yield "and back", ["speech", "recover", folder / "in.npz", "-o", folder / "out.wav"]


CASES: dict[str, Callable[[Path], Runs]] = {
    "denoise": lambda folder: pictures(folder, "denoise"),
    "deblur": lambda folder: pictures(folder, "deblur", f"--kernel={KERNEL}"),
    "folder": small_files,
    "volume": volume,
    "audio": hour,
}


@click.command()
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
def main(cases: tuple[str, ...]) -> None:
    """Run the named cases, or all of them."""
    for case in cases or CASES:
        with tempfile.TemporaryDirectory() as folder:
            for title, arguments in CASES[case](Path(folder)):
                seconds, gigabytes = run_python("-m", "tfunroll", *arguments, "--overwrite")
                click.echo(f"{arguments[0]}, {title}: {seconds:.1f} s, {gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
