"""`tfunroll deblur` for volumes: which PSF each channel of a file gets."""

from pathlib import Path
from typing import Any

import click
import numpy as np

import tfunroll
from tfunroll.cli import pieces
from tfunroll.cli.batch import Restored
from tfunroll.cli.files import Job
from tfunroll.cli.optics import GivenOptics, described
from tfunroll.errors import InputError
from tfunroll.io import Picture, acquisition_of, check_writable
from tfunroll.io.beads import is_volume, read_beads
from tfunroll.io.ome import scene_count

REACH = 24
"""The planes by which slabs overlap. Light from farther counts as from beyond an open border."""
BUDGET = 1 << 27
"""The voxels of a slab, each of which takes about 12 bytes."""


class Deconvolver:
    """The options are checked, and any PSF is read, once for all files."""

    def __init__(self, kernel: str | None, depth: bool | None, optics: GivenOptics) -> None:
        self._kernel, self._depth, self._optics = kernel, depth, optics
        measured = kernel is not None and is_volume(Path(kernel))
        if kernel is not None and optics.describe_a_lens(measured):
            raise InputError("give either --kernel or the optics, not both")
        if depth is False and (measured or optics):
            raise InputError("--no-depth needs a 2-D kernel, and this PSF is that of a volume")
        if depth and kernel is not None and not measured:
            raise InputError(f"--depth needs a 3-D PSF or the optics, and {kernel} is no stack")
        self.beads = read_beads(Path(kernel)) if kernel and measured else []

    def applies_to(self, picture: Picture) -> bool:
        """Without any option, to a z-stack whose file names its objective."""
        if self._kernel is not None or self._depth is False:
            return bool(self.beads)
        if self._depth or self._optics:
            return True
        is_stack = pieces.depth_axis_of(picture, "Z", unnamed=False) is not None
        return is_stack and acquisition_of(picture).numerical_aperture is not None

    def restore(self, job: Job, picture: Picture, risk: bool, **options: Any) -> Restored:
        def restore_piece(piece: pieces.Piece) -> "tfunroll.Result":
            psf = psfs[stains[piece.indices[0]]]
            return tfunroll.deblur(piece.pixels, psf, depth_axis=0, **options)

        # A stack that was saved as frames is taken for depth only on request.
        axis = pieces.depth_axis_of(picture, "ZT" if self._depth else "Z", unnamed=True)
        if axis is None and scene_count(picture) > 1:  # Projects have snapshots among their stacks.
            return Restored(picture, {"unchanged": "it is not a z-stack"})
        if axis is None or not picture.layout:
            raise InputError("it is not a z-stack; if its frames are depths, give --depth")
        stains = picture.layout.indices_along("C")
        psfs, notes = self._psfs(picture, int(stains.max()) + 1)
        cutting = pieces.Cutting(pieces.runs_along(picture, axis), REACH, BUDGET)
        restored = pieces.restore_in_pieces(restore_piece, picture, cutting, job.output, risk)
        if restored.picture.pixels.dtype != picture.pixels.dtype:
            check_writable(job.output, restored.picture)
            kind = picture.pixels.dtype
            click.echo(f"{job.output} is float32, as {kind} cannot hold its peaks", err=True)
        about = pieces.depth_record(picture, axis) | {"psf": notes}
        return restored._replace(record=restored.record | about)

    def _psfs(self, picture: Picture, count: int) -> tuple[list[Any], list[str]]:
        known = acquisition_of(picture)
        if not self.beads:
            optics = self._optics.of_channels(known, count)
            return optics, list(map(described, optics))
        if len(self.beads) not in (1, count):
            raise InputError(f"the PSF has {len(self.beads)} channels, and the stack {count}")
        voxel_size = self._optics.voxel_size or known.voxel_size
        resampled = np.any(np.not_equal(self.beads[0].ratios(voxel_size), 1))
        note = f"{self._kernel}{', resampled to the voxels of the stack' if resampled else ''}"
        return [bead.on_grid(voxel_size) for bead in self.beads] * count, [note]
