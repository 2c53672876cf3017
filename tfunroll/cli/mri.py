"""tfunroll mri"""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tfunroll.cli.conventions import options
from tfunroll.cli.restoring import PATH, chosen_model, restoring_command

if TYPE_CHECKING:
    from tfunroll.cli.files import Plan

CENTRING = click.Choice(["centred", "corner"])
FORMAT = click.Choice(["nii.gz", "nii", "npy", "cfl", "h5", "png"])

hint_options = options(
    click.option("--variable", help="The array to read from a .mat, .npz or HDF5 file."),
    click.option("--domain", type=click.Choice(["kspace", "image"]), help="What the array holds."),
    click.option("--centring", type=CENTRING, help="Where k-space has its zero frequency."),
    click.option("--coil-axis", type=int, help="Counted from 0, or back from -1."),
    click.option("--slice-axis", type=int, help="Counted from 0, or back from -1."),
    click.option("--readout-axis", type=int, help="Of 3-D k-space; the slices lie along it."),
    click.option(
        "--image-origin", type=CENTRING, help="Change it if the image's halves come out swapped."
    ),
)


@restoring_command(
    "mri", "The noise's level in k-space, to remove all of it.  [default: estimated]"
)
@click.option("--format", "extension", type=FORMAT, help="For a folder.  [default: nii.gz]")
@click.option("--mask", type=PATH, help="The samples to use.  [default: those that are not zero]")
@click.option("--mask-variable", help="The mask's name in the --mask file, or else in INPUT.")
@click.option("--mask-centring", type=CENTRING, help="Where the mask has its zero frequency.")
@click.option("--sensitivities", type=PATH, help="The coils' maps.  [default: by ESPIRiT]")
@click.option("--sensitivities-variable", help="Their name in that file, or else in INPUT.")
@click.option(
    "--calibration", type=PATH, help="K-space of a reference scan, to estimate them from."
)
@click.option("--calibration-variable", help="Its name in that file, or else in INPUT.")
@click.option("--trajectory", type=PATH, help="Where radial or spiral samples lie in k-space.")
@click.option("--trajectory-variable", help="Its name in that file, or else in INPUT.")
@click.option(
    "--shape",
    type=(click.IntRange(1), click.IntRange(1)),
    metavar="ROWS COLUMNS",
    help="Of a non-Cartesian scan's image.  [default: from the trajectory]",
)
@hint_options
def mri(
    source: Path, output: str, extension: str | None, overwrite: bool, as_json: bool, **rest: Any
) -> None:
    """Reconstruct 2-D, 3-D, radial or spiral k-space from a file, or a folder of them.

    Reads fastMRI, ISMRMRD, BART, .mat, .npy and .npz, and images to undersample with --mask. What
    a file leaves unsaid is worked out from the data and printed; the last seven options overrule
    it. This is research software, not a medical device.
    """
    from tfunroll.cli.batch import work_through
    from tfunroll.cli.scans import Request
    from tfunroll.io.mri import Hints

    hints = Hints(**{field.name: rest.pop(field.name) for field in fields(Hints)})
    model = chosen_model("mri", rest.pop("model"), rest.pop("server"), rest["sigma"])
    request = Request(model, hints=hints, **rest)
    planned = _plan(source, output, extension, overwrite, request.also_read)
    work_through(planned, request.run, as_json)


def _plan(
    source: Path, output: str, extension: str | None, overwrite: bool, also_read: list[Path]
) -> "Plan":
    from tfunroll.cli.files import Job, Naming, Plan, plan
    from tfunroll.errors import InputError
    from tfunroll.io.mri import check_output, list_scans
    from tfunroll.io.mri.bart import files_of
    from tfunroll.io.mri.files import suffix_of
    from tfunroll.io.mri.writing import OUTPUT_SUFFIXES, output_names

    suffix, target = f".{extension or 'nii.gz'}", Path(output)
    naming = Naming(list_scans, lambda names: output_names(names, suffix), files_of)
    if missing := [path for path in also_read if not path.exists()]:
        raise InputError(f"{missing[0]}: no such file")
    if source.is_dir() and suffix_of(target) in OUTPUT_SUFFIXES and not target.is_dir():
        # A folder that goes to one file is a DICOM series.
        series = list_scans(source)
        planned = Plan([Job(source, target, None)], overwrite, [*also_read, *series], files_of)
    else:
        planned = plan(source, output, None, overwrite, also_read, naming)
    for job in planned.jobs:
        if extension and suffix_of(job.output) != suffix:
            raise InputError(f"--format {extension} contradicts {output}, which is not a folder")
        check_output(job.output)
    return planned
