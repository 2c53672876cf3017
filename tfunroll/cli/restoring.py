"""What the restoring commands share: their options, and working through files."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import tfunroll
from tfunroll.cli.conventions import Command, options
from tfunroll.cli.records import describe
from tfunroll.errors import InputError

if TYPE_CHECKING:
    from tfunroll.cli.files import Job
    from tfunroll.io import Picture

PATH = click.Path(path_type=Path, readable=False)

Restorer = Callable[["Job", "Picture"], dict[str, Any]]
"""Restores and writes one picture, and returns what is printed about it."""

server_option = click.option(
    "--server",
    metavar="URL",
    help="Run the model of that name on TF-Serving: grpc://HOST:8500 or http://HOST:8501.",
)


def restoring_command(
    task: str, sigma_help: str = "The noise's level in pixel values.  [default: estimated]"
) -> Callable[[Callable[..., None]], click.Command]:
    shared = options(
        click.argument("source", metavar="INPUT", type=PATH),
        click.option(
            "-o",
            "--output",
            required=True,
            metavar="PATH",
            help="A file, or a folder for a folder.",
        ),
        click.option("--model", default=task, help="A shipped name or a model folder."),
        server_option,
        click.option("--sigma", type=float, help=sigma_help),
        click.option(
            "--risk/--no-risk", default=True, help="Estimate the error, which doubles the time."
        ),
        click.option("--overwrite", is_flag=True, help="Replace outputs that exist."),
        click.option("--json", "as_json", is_flag=True, help="Print one line of JSON per file."),
    )
    return lambda function: click.command(task, cls=Command)(shared(function))


def chosen_model(task: str, model: str, server: str | None, sigma: float | None = None) -> Any:
    """The model to restore with. It and σ are checked once for all files, and early."""
    from tfunroll.io.planes import check_sigma
    from tfunroll.models.card import find_folder, read_card

    check_sigma(sigma)
    if server:
        return tfunroll.connect(server, model)
    read_card(find_folder(model)).check_task(task)
    return model


def restore_files(
    restore: Restorer,
    source: Path,
    output: str,
    overwrite: bool,
    as_json: bool,
    error_map: Path | None = None,
    also_read: Path | None = None,
) -> None:
    from tfunroll.cli.files import plan
    from tfunroll.io import check_writable, read_image

    def work(job: "Job") -> dict[str, Any]:
        picture = read_image(job.source)
        check_writable(job.output, picture)
        return restore(job, picture)

    jobs = plan(source, output, error_map, overwrite, [also_read] if also_read else [])
    work_through(jobs, work, as_json)


def work_through(
    jobs: list["Job"],
    work: Callable[["Job"], dict[str, Any]],
    as_json: bool,
    describe: Callable[[dict[str, Any]], str] = describe,
) -> None:
    """In a folder, a file that fails is reported and the rest are done."""
    failures = 0
    for job in jobs:
        try:
            record = {"input": str(job.source), "output": str(job.output)} | work(job)
        except (InputError, OSError) as error:
            if len(jobs) == 1:
                raise
            named = "" if job.source.name in str(error) else f"{job.source}: "
            click.echo(f"Error: {named}{error}", err=True)
            failures += 1
        else:
            click.echo(json.dumps(record) if as_json else describe(record))
    if failures:
        raise InputError(f"{failures} of {len(jobs)} files failed")
