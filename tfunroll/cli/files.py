"""Deciding which file goes where, before any work is done."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tfunroll.errors import InputError
from tfunroll.io import list_images
from tfunroll.io.images import writable_names
from tfunroll.io.paths import check_destination, is_folder, visible_files
from tfunroll.io.reporting import one_line_errors


@dataclass(frozen=True)
class Job:
    source: Path
    output: Path
    sidecar: Path | None
    """An error map or a kernel."""


@dataclass(frozen=True)
class Naming:
    """What a command takes from a folder, and what it calls the results."""

    list_inputs: Callable[[Path], list[Path]] = list_images
    output_names: Callable[[list[Path]], list[Path]] = writable_names
    files_of: Callable[[Path], list[Path]] = lambda path: [path]
    """All the files that a name stands for."""


IMAGES = Naming()


@dataclass(frozen=True)
class Plan:
    """Jobs that write over no input, nor over each other."""

    jobs: list[Job]
    overwrite: bool
    also_read: list[Path]
    files_of: Callable[[Path], list[Path]]
    folder: Path | None = None
    """Where the outputs go, if they mirror a folder."""
    unsupported: list[Path] = field(default_factory=list)

    def __post_init__(self) -> None:
        sources = [*self.also_read, *(job.source for job in self.jobs)]
        # Inodes see through links, and through file systems that ignore case.
        inputs = {
            _identity(part) for path in sources for part in self.files_of(path) if part.exists()
        }
        claimed = set()
        for target in (path for job in self.jobs for path in self.targets_of(job)):
            if target.exists() and _identity(target) in inputs:
                raise InputError(f"{target} is an input, and inputs are never overwritten")
            if target.resolve() in claimed:
                raise InputError(f"two results would be written to {target}")
            claimed.add(target.resolve())

    def targets_of(self, job: Job) -> list[Path]:
        return [part for path in (job.output, job.sidecar) if path for part in self.files_of(path)]


def plan(
    source: Path,
    destination: str,
    sidecar: Path | None,
    overwrite: bool,
    also_read: list[Path],
    naming: Naming = IMAGES,
) -> Plan:
    """One job for a file, or one per image for a folder, whose layout the outputs mirror.

    `also_read` has inputs that are not restored, such as a kernel kept among the pictures.
    """
    output = Path(destination)
    if is_folder(source):
        targets = [target for target in (output, sidecar) if target]
        for target in targets:
            if target.resolve() == source.resolve():
                raise InputError(f"{target} is the input folder, and inputs are never overwritten")
            if target.exists() and not is_folder(target):
                raise InputError(f"{target} is a file, but the input is a folder")
        # Results of an earlier run into a subfolder are not inputs.
        inner = [t.resolve() for t in targets if t.resolve().is_relative_to(source.resolve())]
        skipped = {part.resolve() for path in also_read for part in naming.files_of(path)}
        supported = naming.list_inputs(source)
        offered = {
            path
            for path in visible_files(source)
            if not any(map(path.resolve().is_relative_to, inner)) and path.resolve() not in skipped
        }
        names = [path.relative_to(source) for path in supported if path in offered]
        if not names:
            raise InputError(f"{source} has no images outside {output}")
        jobs = [
            Job(source / name, output / renamed, sidecar and sidecar / f"{name}.png")
            for name, renamed in zip(names, naming.output_names(names), strict=True)
        ]
        with one_line_errors(f"Cannot write {output}"):
            check_destination(output / ".tfunroll")
        unsupported = offered.difference(*map(naming.files_of, supported))
        return Plan(jobs, overwrite, also_read, naming.files_of, output, sorted(unsupported))
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    if is_folder(output) or destination.endswith(("/", os.sep)):
        output /= naming.output_names([Path(source.absolute().name)])[0]
    return Plan([Job(source, output, sidecar)], overwrite, also_read, naming.files_of)


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
