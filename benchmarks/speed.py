"""Each shipped model's time through each interface, from a thumbnail to a large picture."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import skimage.data

import tfunroll
from benchmarks.common import best, run_python
from tfunroll.io import Picture, write_image
from tfunroll.simulate.kernels import as_kernel
from tfunroll.types import Array

SHAPES = [(64, 64, 1), (321, 481, 1), (509, 761, 3), (2003, 2011, 1)]
"""Of the result."""
KERNEL = "motion:15,30"
ARGUMENTS: dict[str, dict[str, Any]] = {
    "denoise": {},
    "deblur": {"kernel": KERNEL},
    "upscale": {"factor": 2},
}


def noisy_picture(shape: tuple[int, int, int], task: str) -> Array:
    scene = np.tile(skimage.data.astronaut(), (4, 4, 1))[: shape[0], : shape[1], : shape[2]]
    step = ARGUMENTS[task].get("factor", 1)
    return np.random.default_rng(0).normal(scene[::step, ::step], 15).astype(np.float32)


def command_line(task: str, shape: tuple[int, int, int], folder: Path) -> str:
    write_image(folder / "in.tif", Picture(noisy_picture(shape, task)[None]))
    options = [f"--{name}={value}" for name, value in ARGUMENTS[task].items()]
    files = folder / "in.tif", "-o", folder / "out.tif", "--overwrite"
    return "{:.1f} s, {:.2f} GB".format(*run_python("-m", "tfunroll", task, *files, *options))


def in_process(task: str, served: Path) -> None:
    import tensorflow as tf

    exported = tf.saved_model.load(str(served / task / "1"))
    kernel = {"kernel": tf.constant(as_kernel(KERNEL)[None])} if task == "deblur" else {}
    serve = partial(exported.signatures["serving_default"], sigma=tf.constant([15.0]), **kernel)
    for shape in SHAPES:
        noisy = noisy_picture(shape, task)
        python = best(partial(getattr(tfunroll, task), noisy, **ARGUMENTS[task]), repeats=1)
        saved = best(partial(serve, image=tf.constant(noisy[None])), repeats=1)
        click.echo(f"{task} {shape}: Python {python:.3f} s, SavedModel {saved:.3f} s")


@click.command()
def main() -> None:
    """Python and the command line estimate σ; the command line estimates the error too."""
    click.echo(f"tfunroll --help: {run_python('-m', 'tfunroll', '--help')[0]:.2f} s")
    seconds = min(run_python("-c", "import tensorflow")[0] for _ in range(2))
    click.echo(f"import tensorflow: {seconds:.1f} s")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for task in ARGUMENTS:
            for shape in SHAPES[:2]:
                click.echo(f"tfunroll {task} {shape}: {command_line(task, shape, folder)}")
        run_python("-m", "serving.export", "--all", "--out", folder)
        for task in ARGUMENTS:
            in_process(task, folder)


if __name__ == "__main__":
    main()
