"""tfunroll denoise"""

import json
import math
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import tfunroll
from tfunroll.cli.conventions import Command
from tfunroll.errors import InputError

if TYPE_CHECKING:
    from tfunroll.cli.files import Job
    from tfunroll.io import Picture

PATH = click.Path(path_type=Path, readable=False)
FIGURE_SUFFIXES = (".png", ".jpg", ".jpeg")
VALUE_SUFFIXES = (".tif", ".tiff", ".npy")


@click.command(cls=Command)
@click.argument("source", metavar="INPUT", type=PATH)
@click.option(
    "-o", "--output", required=True, metavar="PATH", help="A file, or a folder for a folder."
)
@click.option("--model", default="denoise", help="A shipped name or a model folder.")
@click.option(
    "--sigma", type=float, help="White noise's level in pixel values.  [default: estimated]"
)
@click.option(
    "--noise",
    type=click.Choice(["auto", "white", "poisson", "correlated"]),
    default="auto",
    help="The kind of noise.  [default: detected]",
)
@click.option("--peak", type=float, help="White, for PSNR.  [default: the type's maximum, or 1]")
@click.option("--error-map", type=PATH, help="A .png to look at, or a .tif or .npy of the values.")
@click.option("--risk/--no-risk", default=True, help="Estimate the error, which doubles the time.")
@click.option("--overwrite", is_flag=True, help="Replace outputs that exist.")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON per file.")
def denoise(
    source: Path,
    output: str,
    model: str,
    error_map: Path | None,
    risk: bool,
    overwrite: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Denoise an image, or a folder of them, and estimate the error of each result."""
    from tfunroll.cli.files import plan
    from tfunroll.io import check_writable, read_image, write_image
    from tfunroll.io.planes import check_sigma
    from tfunroll.models.card import find_folder, read_card

    check_sigma(options["sigma"])
    read_card(find_folder(model))
    new_folder = output.endswith(("/", os.sep)) and not source.is_dir()
    jobs = plan(source, Path(output, source.name if new_folder else ""), error_map, overwrite)

    def run(job: "Job") -> dict[str, Any]:
        picture = read_image(job.source)
        check_writable(job.output, picture)
        _check_error_map(job.error_map, picture)
        result = tfunroll.denoise(picture.pixels, model=model, stack_axis=0, **options)
        write_image(job.output, replace(picture, pixels=result.image))
        return _record(job, result, risk or error_map is not None)

    failures = 0
    for job in jobs:
        try:
            record = run(job)
        except (InputError, OSError) as error:
            if len(jobs) == 1:
                raise
            click.echo(f"Error: {error}", err=True)
            failures += 1
        else:
            click.echo(json.dumps(record) if as_json else _describe(record))
    if failures:
        raise InputError(f"{failures} of {len(jobs)} files failed")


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


def _record(job: "Job", result: "tfunroll.Result", with_risk: bool) -> dict[str, Any]:
    """What is printed about a result. Writes the error map, if one is wanted and valid."""
    record: dict[str, Any] = {
        "input": str(job.source),
        "output": str(job.output),
        "sigma": result.sigma,
        "noise": " and ".join(dict.fromkeys(noise.kind for noise in result.noise)) or "no",
    }
    if not with_risk:
        return record
    risk = vars(result.risk).copy()
    error_map = risk.pop("error_map")
    if risk["interval"]:
        # JSON has no infinity.
        risk["interval"] = [end if math.isfinite(end) else None for end in risk["interval"]]
    if job.error_map and error_map is None:
        click.echo(f"{job.error_map} was not written: {risk['reason']}", err=True)
    elif job.error_map:
        _write_error_map(job.error_map, error_map)
        record["error_map"] = str(job.error_map)
    return record | {"risk": risk}


def _write_error_map(path: Path, error_map: Any) -> None:
    from tfunroll.evaluation.figures import save_error_map
    from tfunroll.io import Picture, write_image

    if path.suffix.lower() in FIGURE_SUFFIXES:
        save_error_map(path, error_map)
    else:
        write_image(path, Picture(error_map.astype("float32")))


def _describe(record: dict[str, Any]) -> str:
    lines = ["{input} -> {output}: {noise} noise, σ = {sigma:.3g}".format_map(record)]
    risk = record.get("risk")
    if risk and risk["psnr"] is None:
        lines.append(f"no error estimate: {risk['reason']}")
    elif risk:
        low, high = (math.inf if end is None else end for end in risk["interval"])
        lines.append(
            f"PSNR {risk['psnr']:.1f} dB (95%: {low:.1f} to {high:.1f}), RMSE {risk['rmse']:.3g}, "
            f"RSS {risk['rss']:.3g}, DOF {risk['dof']:,.0f}, by {risk['method']}"
        )
        lines += filter(None, [risk["reason"]])
    return "\n  ".join(lines)
