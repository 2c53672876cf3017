"""tfunroll deblur"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import tfunroll
from tfunroll.cli.optics import GivenOptics, optics_options
from tfunroll.cli.records import in_units
from tfunroll.cli.restoring import PATH, chosen_model, restoring_command
from tfunroll.errors import InputError

if TYPE_CHECKING:
    from tfunroll.cli.batch import Restored
    from tfunroll.cli.files import Job
    from tfunroll.cli.pieces import Piece
    from tfunroll.io import Picture


@restoring_command("deblur")
@click.option(
    "--kernel",
    help="The blur: a file, a stack of a bead, or a description such as gaussian:1.6, disk:3 or "
    "motion:15,30.  [default: from a z-stack's optics, or else estimated]",
)
@click.option(
    "--save-kernel", "sidecar", type=PATH, help="A .png, .tif or .npy; a folder for a folder."
)
@click.option(
    "--boundary",
    type=click.Choice(["open", "circular"]),
    default="open",
    show_default=True,
    help="circular is for simulations in which the picture wraps around.",
)
@click.option(
    "--depth/--no-depth",
    default=None,
    help="Deconvolve in three dimensions.  [default: if the PSF is a stack, or comes from optics]",
)
@optics_options
def deblur(
    model: str,
    sigma: float | None,
    risk: bool,
    kernel: str | None,
    boundary: Any,
    depth: bool | None,
    **files: Any,
) -> None:
    """Undo the blur of an image or a stack, or of a folder of them.

    A z-stack's PSF can be computed from the microscope's optics. Those that are not given are
    taken from its file.
    """
    from tfunroll.cli import pieces
    from tfunroll.cli.batch import restore_files
    from tfunroll.cli.deconvolving import Deconvolver
    from tfunroll.io import nifti
    from tfunroll.io.kernels import write_kernel
    from tfunroll.simulate.kernels import as_kernel

    def restore(job: "Job", picture: "Picture") -> "Restored":
        unit = nifti.unit(picture)
        options = {"sigma": sigma and sigma / unit, "boundary": boundary, "model": network}
        if not deconvolver.applies_to(picture):
            restored = restore_planes(job, picture, options)
        elif job.sidecar:
            raise InputError("--save-kernel is for the blur of planes; give --no-depth")
        else:
            own = options | {"model": None} if network == "deblur" else options
            restored = deconvolver.restore(job, picture, risk, **own)
        return restored._replace(record=in_units(restored.record, unit))

    def restore_planes(job: "Job", picture: "Picture", options: dict[str, Any]) -> "Restored":
        def restore_piece(piece: "Piece") -> "tfunroll.Result":
            result = tfunroll.deblur(piece.pixels, weights, stack_axis=0, **options)
            kernels.append(result.kernel)
            return result

        kernels: list[Any] = []
        cutting = pieces.Cutting(pieces.runs_along(picture, None))
        restored = pieces.restore_in_pieces(restore_piece, picture, cutting, job.output, risk)
        if job.sidecar:
            write_kernel(job.sidecar, _stacked(kernels) if weights is None else weights)
        return restored

    network = chosen_model("deblur", model, files.pop("server"), sigma)
    deconvolver = Deconvolver(kernel, depth, GivenOptics.taken_from(files))
    weights = None if kernel is None or deconvolver.beads else as_kernel(kernel)
    restore_files(restore, also_read=[Path(kernel)] if kernel else [], in_pieces=True, **files)


def _stacked(stacks: list[Any]) -> Any:
    """Stacks of square kernels as one, about their centres."""
    import numpy as np

    side = max(each.shape[-1] for each in stacks)
    margins = ((side - each.shape[-1]) // 2 for each in stacks)
    padded = (np.pad(x, [(0, 0), (n, n), (n, n)]) for x, n in zip(stacks, margins, strict=True))
    return np.concatenate(list(padded))
