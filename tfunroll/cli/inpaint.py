"""tfunroll inpaint"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import tfunroll
from tfunroll.cli.records import record_of
from tfunroll.cli.restoring import PATH, restoring_command

if TYPE_CHECKING:
    from tfunroll.cli.files import Job
    from tfunroll.io import Picture


@restoring_command("inpaint", "The noise to remove from the other pixels.  [default: none]")
@click.option("--mask", required=True, type=PATH, help="A picture that is white on the gaps.")
def inpaint(model: str, sigma: float | None, risk: bool, mask: Path, **files: Any) -> None:
    """Fill in scratches, lettering or dead pixels in an image, or in a folder of them."""
    from tfunroll.cli.batch import restore_files
    from tfunroll.io.images import read_gaps

    def restore(job: "Job", picture: "Picture") -> tuple["Picture", dict[str, Any]]:
        chosen = None if model == "inpaint" else model
        result = tfunroll.inpaint(picture.pixels, gaps, sigma, chosen, stack_axis=0)
        return replace(picture, pixels=result.image), record_of(result, risk)

    if files.pop("server"):
        raise tfunroll.InputError("--server does not apply to inpainting")
    gaps = read_gaps(mask)
    restore_files(restore, also_read=[mask], **files)
