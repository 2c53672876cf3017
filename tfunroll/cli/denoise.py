"""tfunroll denoise"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import tfunroll
from tfunroll.cli.records import record_of
from tfunroll.cli.restoring import PATH, chosen_model, restoring_command
from tfunroll.errors import InputError

if TYPE_CHECKING:
    from tfunroll.cli.files import Job
    from tfunroll.io import Picture

FIGURE_SUFFIXES = (".png", ".jpg", ".jpeg")
VALUE_SUFFIXES = (".tif", ".tiff", ".npy")


@restoring_command("denoise")
@click.option(
    "--noise",
    type=click.Choice(["auto", "white", "poisson", "correlated"]),
    default="auto",
    help="The kind of noise.  [default: detected]",
)
@click.option("--iterations", type=int, help="Stop early, to save time.  [default: all]")
@click.option("--peak", type=float, help="White, for PSNR.  [default: the type's maximum, or 1]")
@click.option("--error-map", type=PATH, help="A .png to look at, or a .tif or .npy of the values.")
def denoise(model: str, sigma: float | None, risk: bool, **files: Any) -> None:
    """Denoise an image, or a folder of them, and estimate the error of each result."""
    from tfunroll.cli.working import restore_files

    def restore(job: "Job", picture: "Picture") -> tuple["Picture", dict[str, Any]]:
        _check_error_map(job.error_map, picture)
        result = tfunroll.denoise(picture.pixels, sigma, network, stack_axis=0, **options)
        record = record_of(result, risk or job.error_map is not None)
        if job.error_map and result.risk.error_map is None:
            click.echo(f"{job.error_map} was not written: {result.risk.reason}", err=True)
        elif job.error_map:
            _write_error_map(job.error_map, result.risk.error_map)
            record["error_map"] = str(job.error_map)
        return replace(picture, pixels=result.image), record

    options = {name: files.pop(name) for name in ("noise", "iterations", "peak")}
    network = chosen_model("denoise", model, files.pop("server"), sigma)
    restore_files(restore, **files)


def _check_error_map(path: Path | None, picture: "Picture") -> None:
    from tfunroll.io import Picture, check_writable

    if path is None:
        return
    if path.suffix.lower() in VALUE_SUFFIXES:
        check_writable(path, Picture(picture.pixels.astype("float32")))
    elif path.suffix.lower() not in FIGURE_SUFFIXES:
        raise InputError(
            f"{path}: an error map is one of {', '.join(FIGURE_SUFFIXES + VALUE_SUFFIXES)}"
        )


def _write_error_map(path: Path, error_map: Any) -> None:
    from tfunroll.evaluation.figures import save_error_map
    from tfunroll.io import Picture, write_image

    if path.suffix.lower() in FIGURE_SUFFIXES:
        save_error_map(path, error_map)
    else:
        write_image(path, Picture(error_map.astype("float32", copy=False)))
