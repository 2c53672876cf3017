"""tfunroll deblur"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import tfunroll
from tfunroll.cli.records import record_of
from tfunroll.cli.restoring import PATH, chosen_model, restoring_command

if TYPE_CHECKING:
    from tfunroll.cli.files import Job
    from tfunroll.io import Picture


@restoring_command("deblur")
@click.option(
    "--kernel",
    help="The blur: a file, or a description such as gaussian:1.6, disk:3 or motion:15,30."
    "  [default: estimated]",
)
@click.option(
    "--save-kernel", "error_map", type=PATH, help="A .png, .tif or .npy; a folder for a folder."
)
@click.option(
    "--boundary",
    type=click.Choice(["open", "circular"]),
    default="open",
    show_default=True,
    help="circular is for simulations in which the picture wraps around.",
)
def deblur(
    model: str, sigma: float | None, risk: bool, kernel: str | None, boundary: Any, **files: Any
) -> None:
    """Undo the blur of an image, or in a folder of them."""
    from tfunroll.cli.batch import restore_files
    from tfunroll.io.kernels import write_kernel
    from tfunroll.simulate.kernels import as_kernel

    def restore(job: "Job", picture: "Picture") -> tuple["Picture", dict[str, Any]]:
        result = tfunroll.deblur(picture.pixels, weights, sigma, boundary, network, stack_axis=0)
        if job.error_map and result.kernel is not None:
            write_kernel(job.error_map, result.kernel)
        return replace(picture, pixels=result.image), record_of(result, risk)

    network = chosen_model("deblur", model, files.pop("server"), sigma)
    weights = None if kernel is None else as_kernel(kernel)
    restore_files(restore, also_read=[Path(kernel)] if kernel else [], **files)
