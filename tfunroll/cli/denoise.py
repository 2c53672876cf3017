"""tfunroll denoise"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import tfunroll
from tfunroll import runtime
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
    help="Hold the noise to one kind.  [default: any]",
)
@click.option("--strength", default=1.0, help="Below 1 removes less, and above 1 more.")
@click.option("--repeat", type=PATH, help="A second capture, or a folder of them, for the error.")
@click.option("--share-noise", is_flag=True, help="Measure one noise for all files and planes.")
@click.option("--float", "as_float", is_flag=True, help="Write float32, for measuring intensities.")
@click.option("--iterations", type=int, help="Stop early, to save time.  [default: all]")
@click.option("--peak", type=float, help="White, for PSNR.  [default: the type's maximum, or 1]")
@click.option("--error-map", type=PATH, help="A .png to look at, or a .tif or .npy of the values.")
def denoise(
    model: str,
    sigma: float | None,
    risk: bool,
    repeat: Path | None,
    share_noise: bool,
    as_float: bool,
    **files: Any,
) -> None:
    """Denoise an image, or a folder of them, and estimate the error of each result."""
    from tfunroll.cli.batch import restore_files
    from tfunroll.cli.files import Naming
    from tfunroll.io import check_writable, list_images

    def restore(job: "Job", picture: "Picture") -> tuple["Picture", dict[str, Any]]:
        _check_error_map(job.error_map, picture)
        stored = picture.as_float() if as_float else picture
        check_writable(job.output, stored)
        own: dict[str, Any] = {
            "nodata": picture.nodata,
            "dtype": stored.pixels.dtype,
            "repeat": repeat and _second_capture(job.source, source, repeat),
        } | ({"noise": shared.of(picture)} if shared else {})
        result = tfunroll.denoise(picture.pixels, sigma, network, stack_axis=0, **options | own)
        record = record_of(result, risk or job.error_map is not None)
        if job.error_map and result.risk.error_map is None:
            click.echo(f"{job.error_map} was not written: {result.risk.reason}", err=True)
        elif job.error_map:
            _write_error_map(job.error_map, result.risk.error_map)
            record["error_map"] = str(job.error_map)
        return replace(stored, pixels=result.image), record

    options = {name: files.pop(name) for name in ("noise", "strength", "iterations", "peak")}
    source, network = files["source"], chosen_model("denoise", model, files.pop("server"), sigma)
    if repeat and not (repeat.is_dir() if source.is_dir() else repeat.is_file()):
        raise InputError(f"--repeat must be a file for a file, and a folder for a folder: {repeat}")
    if repeat:
        files["also_read"] = list_images(repeat) if repeat.is_dir() else [repeat]
    if as_float:
        files["naming"] = Naming(output_names=lambda names: list(map(_holding_floats, names)))
    shared = _shared_noise(options["noise"]) if share_noise and sigma is None else None
    restore_files(restore, preview=shared and shared.measure, **files)


def _shared_noise(kind: Any) -> Any:
    runtime.start()
    from tfunroll.cli.sharing import SharedNoise

    return SharedNoise(kind)


def _second_capture(first: Path, source: Path, repeat: Path) -> Any:
    from tfunroll.io import read_image

    return read_image(repeat / first.relative_to(source) if source.is_dir() else repeat).pixels


def _holding_floats(name: Path) -> Path:
    return name if name.suffix.lower() in VALUE_SUFFIXES else name.with_suffix(".tif")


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
