"""tfunroll denoise"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import tfunroll
from tfunroll import runtime
from tfunroll.cli.records import in_units
from tfunroll.cli.restoring import PATH, chosen_model, restoring_command
from tfunroll.errors import InputError

if TYPE_CHECKING:
    from tfunroll.cli.batch import Restored
    from tfunroll.cli.files import Job
    from tfunroll.cli.pieces import Piece
    from tfunroll.io import Picture

SLAB = 40 << 20
"""The samples of a volume that are denoised at a time. Each takes about 25 bytes."""


@restoring_command("denoise")
@click.option(
    "--depth/--no-depth",
    default=None,
    help="Let neighbouring planes help each other.  [default: if the file's axes say Z or T]",
)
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
@click.option(
    "--error-map",
    "sidecar",
    type=PATH,
    help="A .png to look at, or a .tif, .nii or .npy of the values.",
)
def denoise(
    model: str,
    sigma: float | None,
    risk: bool,
    depth: bool | None,
    repeat: Path | None,
    share_noise: bool,
    as_float: bool,
    peak: float | None,
    **files: Any,
) -> None:
    """Denoise an image or a stack, or a folder of them, and estimate the error of each result."""
    import numpy as np

    from tfunroll.cli import pieces
    from tfunroll.cli.batch import restore_files
    from tfunroll.cli.files import Naming
    from tfunroll.io import check_writable, list_images, nifti
    from tfunroll.io.paths import is_folder

    def restore(job: "Job", picture: "Picture") -> "Restored":
        def restore_piece(piece: "Piece") -> "tfunroll.Result":
            own: dict[str, Any] = {
                "stack_axis" if axis is None else "depth_axis": 0,
                "nodata": picture.nodata,
                "dtype": dtype,
                "peak": peak and peak / unit,
                "repeat": None if second is None else pieces.planes_at(second, piece.indices),
            }
            if shared and (noise := shared.of(picture, piece.indices)):
                own["noise"] = noise
            return tfunroll.denoise(piece.pixels, sigma and sigma / unit, network, **options | own)

        dtype = np.dtype(np.float32) if as_float else picture.pixels.dtype
        if as_float:
            check_writable(job.output, picture.as_float())
        second = _second_capture(picture, job.source, source, repeat) if repeat else None
        unit, mapped = nifti.unit(picture), job.sidecar is not None
        axis = None if depth is False else pieces.depth_axis_of(picture, "ZT", unnamed=bool(depth))
        limits = () if axis is None else (_reach(), SLAB)
        cutting = pieces.Cutting(pieces.runs_along(picture, axis), *limits)
        restored = pieces.restore_in_pieces(
            restore_piece, picture, cutting, job.output, risk or mapped, mapped, dtype
        )
        record = in_units(restored.record, unit) | pieces.depth_record(picture, axis)
        return restored._replace(record=record)

    options = {name: files.pop(name) for name in ("noise", "strength", "iterations")}
    source, network = files["source"], chosen_model("denoise", model, files.pop("server"), sigma)
    if repeat and not (repeat.exists() and is_folder(repeat) == is_folder(source)):
        raise InputError(f"--repeat must be a file for a file, and a folder for a folder: {repeat}")
    if repeat:
        files["also_read"] = list_images(repeat) if is_folder(repeat) else [repeat]
    if as_float:
        files["naming"] = Naming(output_names=_holding_floats)
    shared = _shared_noise(options["noise"]) if share_noise and sigma is None else None
    preview = shared and shared.measure
    restore_files(restore, preview=preview, in_pieces=True, maps_errors=True, **files)


def _reach() -> int:
    runtime.start()
    from tfunroll.restore.volumes import DEPTH_REACH

    return DEPTH_REACH


def _shared_noise(kind: Any) -> Any:
    runtime.start()
    from tfunroll.cli.sharing import SharedNoise

    return SharedNoise(kind)


def _second_capture(picture: "Picture", first: Path, source: Path, repeat: Path) -> Any:
    from tfunroll.io import nifti, ome, open_pages
    from tfunroll.io.lazy import on_disk

    path = repeat if first == source else repeat / first.relative_to(source)
    second, *others = open_pages(path)
    if others or ome.scene_count(picture) > 1:
        raise InputError(f"--repeat needs files of one scene or picture each: {path}")
    if (shape := second.pixels.shape) != picture.pixels.shape:
        raise InputError(f"the repeat has shape {shape}, not {picture.pixels.shape}")
    if (scaling := nifti.scaling(second)) == (own := nifti.scaling(picture)):
        return second.pixels
    # Scanners scale each file to its own range.
    slope, offset = scaling[0] / own[0], (scaling[1] - own[1]) / own[0]
    return on_disk(shape, "f4", lambda at: second.pixels[at] * slope + offset)


def _holding_floats(names: list[Path]) -> list[Path]:
    from tfunroll.cli.error_maps import VALUE_SUFFIXES
    from tfunroll.io.images import writable_names
    from tfunroll.io.paths import extension

    names = writable_names(names)
    return [x if extension(x) in VALUE_SUFFIXES else x.with_suffix(".tif") for x in names]
