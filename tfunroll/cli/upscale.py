"""tfunroll upscale"""

from typing import TYPE_CHECKING, Any

import click

import tfunroll
from tfunroll.cli.records import record_of
from tfunroll.cli.restoring import chosen_model, restoring_command

if TYPE_CHECKING:
    from tfunroll.cli.files import Job
    from tfunroll.io import Picture


@restoring_command("upscale")
@click.option("--factor", default=2, show_default=True, help="2, 3 or 4.")
@click.option(
    "--downsampling",
    type=click.Choice(["bicubic", "box"]),
    default="bicubic",
    show_default=True,
    help="How the detail was lost. box is the mean of blocks, as in a binned sensor.",
)
def upscale(
    model: str, sigma: float | None, risk: bool, factor: int, downsampling: Any, **files: Any
) -> None:
    """Enlarge an image, or a folder of them."""
    from tfunroll.cli.batch import restore_files
    from tfunroll.io.enlarging import check_downsampling, enlarged, visible_colours

    def restore(job: "Job", picture: "Picture") -> tuple["Picture", dict[str, Any]]:
        result = tfunroll.upscale(
            visible_colours(picture),
            factor,
            network,
            sigma=sigma,
            downsampling=downsampling,
            stack_axis=0,
        )
        return enlarged(picture, result.image), record_of(result, risk)

    network = chosen_model("upscale", model, files.pop("server"), sigma)
    check_downsampling(factor, downsampling)
    restore_files(restore, **files)
