"""The shipped denoiser's time through each interface, from a thumbnail to a large picture."""

import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
import skimage.data
import tensorflow as tf

import tfunroll
from benchmarks.common import run_python
from tfunroll.io import Picture, write_image
from tfunroll.types import Array

SHAPES = [(64, 64, 1), (321, 481, 1), (509, 761, 3), (2003, 2011, 1)]


def noisy_picture(shape: tuple[int, int, int]) -> Array:
    scene = np.tile(skimage.data.astronaut(), (4, 4, 1))[: shape[0], : shape[1], : shape[2]]
    return np.random.default_rng(0).normal(scene, 15).astype(np.float32)


def best(function: Callable[[], object]) -> float:
    return min(timeit.repeat(function, number=1, repeat=2))


@click.command()
def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_image(folder / "in.tif", Picture(noisy_picture(SHAPES[1])[None]))
        commands = {
            "tfunroll --help": ("-m", "tfunroll", "--help"),
            "import tensorflow": ("-c", "import tfunroll.runtime as runtime; runtime.start()"),
            "tfunroll denoise": (
                "-m",
                "tfunroll",
                "denoise",
                folder / "in.tif",
                "-o",
                folder / "out.tif",
            ),
        }
        for title, arguments in commands.items():
            click.echo(f"{title}: {run_python(*arguments)[0]:.2f} s")

        run_python("-m", "serving.export", "denoise", "--out", folder)
        exported = tf.saved_model.load(str(folder / "denoise/1"))
    serve = partial(exported.signatures["serving_default"], sigma=tf.constant([15.0]))
    click.echo("shape             Python  σ estimated  SavedModel")
    for shape in SHAPES:
        noisy = noisy_picture(shape)
        known, blind = (
            best(partial(tfunroll.denoise, noisy, 15)),
            best(partial(tfunroll.denoise, noisy)),
        )
        served = best(partial(serve, image=tf.constant(noisy[None])))
        click.echo(f"{shape!s:16}  {known:6.3f}  {blind:11.3f}  {served:10.3f}")


if __name__ == "__main__":
    main()
