"""What the restoring commands share: their options and their model."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import tfunroll
from tfunroll.cli.conventions import Command, options

PATH = click.Path(path_type=Path, readable=False)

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
    if task != "mri":  # Its outputs have no metadata.
        strip_help = "Drop EXIF, with its place and time, and TIFF descriptions."
        shared = options(shared, click.option("--strip-metadata", is_flag=True, help=strip_help))
    return lambda function: click.command(task, cls=Command)(shared(function))


def chosen_model(task: str, model: str, server: str | None, sigma: float | None = None) -> Any:
    """The model to restore with. It and σ are checked once for all files, and early."""
    from tfunroll.models.card import find_folder, read_card
    from tfunroll.planes import check_sigma

    check_sigma(sigma)
    if server:
        return tfunroll.connect(server, model)
    if (card := read_card(find_folder(model))).task != f"{task}3d":
        card.check_task(task)
    return model
