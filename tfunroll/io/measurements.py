"""The file that `speech measure` writes: a NumPy .npz, read and written a block at a time."""

import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from tfunroll.errors import InputError
from tfunroll.io.atomic import atomic_path
from tfunroll.io.audio import Shape
from tfunroll.io.blocks import BLOCK_FRAMES
from tfunroll.io.reporting import one_line_errors
from tfunroll.types import Array

FORMAT_VERSION = 1
SUFFIX = ".npz"
SCALAR_BYTES = 1024


@dataclass(frozen=True)
class Header(Shape):
    """The original's shape, and how it was measured."""

    model_rate: int
    matrix: str
    """See `matrix_id`."""

    @property
    def matrix_shape(self) -> tuple[int, int]:
        rows, columns = self.matrix.partition("-")[0].split("x")
        return int(rows), int(columns)

    @property
    def array_shape(self) -> tuple[int, int, int]:
        """(frames, channels, m). Zeros complete the last frame."""
        rows, columns = self.matrix_shape
        return -(-self.length_at(self.model_rate) // columns), self.channels, rows


def write_measurements(
    path: str | os.PathLike[str], blocks: Iterable[Array], header_after: Callable[[], Header]
) -> Header:
    """The header is asked for last, since only decoding tells an MP3's exact length."""
    with atomic_path(path) as draft, tempfile.TemporaryFile(dir=draft.parent) as spool:
        spool.writelines(block.astype("<f4").tobytes() for block in blocks)
        spool.seek(0)
        header = header_after()
        with draft.open("wb") as file:
            np.savez(file, format_version=FORMAT_VERSION, **vars(header))
        with (
            zipfile.ZipFile(draft, "a") as archive,
            archive.open("measurements.npy", "w", force_zip64=True) as member,
        ):
            layout = {"descr": "<f4", "fortran_order": False, "shape": header.array_shape}
            npy.write_array_header_1_0(member, layout)
            shutil.copyfileobj(spool, member)
    return header


class MeasurementFile:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        with self._errors(), zipfile.ZipFile(self.path) as archive:
            if _scalar(archive, "format_version", int) > FORMAT_VERSION:
                raise InputError("it was written by a newer tfunroll; upgrade to open it")
            values = {each.name: _scalar(archive, each.name, each.type) for each in fields(Header)}
            self.header = Header(**values)
            with archive.open("measurements.npy") as member:
                self._check_layout(member)

    def blocks(self) -> Iterator[Array]:
        """Each is (frames, channels, m)."""
        frames, channels, rows = self.header.array_shape
        with (
            self._errors(),
            zipfile.ZipFile(self.path) as archive,
            archive.open("measurements.npy") as member,
        ):
            self._check_layout(member)
            for start in range(0, frames, BLOCK_FRAMES):
                count = min(BLOCK_FRAMES, frames - start)
                values = np.frombuffer(member.read(4 * count * channels * rows), "<f4")
                yield values.reshape(count, channels, rows)

    def _check_layout(self, member: IO[bytes]) -> None:
        """Leaves `member` at its first value."""
        npy.read_magic(member)
        shape, by_columns, dtype = npy.read_array_header_1_0(member)
        if (shape, by_columns, dtype) != (self.header.array_shape, False, "<f4"):
            raise InputError(
                f"expected float32 measurements of shape {self.header.array_shape} in C order, "
                f"not {dtype} of shape {shape}"
            )

    def _errors(self) -> AbstractContextManager[None]:
        fault = "it is damaged, or not from `tfunroll speech measure`"
        return one_line_errors(f"Cannot read {self.path}", fault)


def _scalar(archive: zipfile.ZipFile, name: str, kind: Any) -> Any:
    if archive.getinfo(f"{name}.npy").file_size > SCALAR_BYTES:
        raise InputError(f"its {name} is not a single value")
    with archive.open(f"{name}.npy") as member:
        return kind(npy.read_array(member, allow_pickle=False).item())
