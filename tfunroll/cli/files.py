"""Deciding which file goes where, before any work is done."""

from dataclasses import dataclass
from pathlib import Path

from tfunroll.errors import InputError
from tfunroll.io import list_images


@dataclass(frozen=True)
class Job:
    source: Path
    output: Path
    error_map: Path | None


def plan(
    source: Path, output: Path, error_map: Path | None, overwrite: bool, also_read: Path | None
) -> list[Job]:
    """One job for a file, or one per image for a folder, whose layout the outputs mirror.

    `also_read` is an input that is not restored, such as a kernel kept among the pictures.
    """
    if source.is_dir():
        targets = [target for target in (output, error_map) if target]
        for target in targets:
            if target.resolve() == source.resolve():
                raise InputError(f"{target} is the input folder, and inputs are never overwritten")
            if target.is_file():
                raise InputError(f"{target} is a file, but the input is a folder")
        # Results of an earlier run into a subfolder are not inputs.
        inner = [t.resolve() for t in targets if t.resolve().is_relative_to(source.resolve())]
        names = [
            path.relative_to(source)
            for path in list_images(source)
            if not any(map(path.resolve().is_relative_to, inner))
            and not (also_read and path.resolve() == also_read.resolve())
        ]
        if not names:
            raise InputError(f"{source} has no images outside {output}")
        jobs = [
            Job(source / name, output / name, error_map and error_map / f"{name}.png")
            for name in names
        ]
    elif source.exists():
        jobs = [Job(source, output / source.name if output.is_dir() else output, error_map)]
    else:
        raise InputError(f"{source}: no such file or folder")
    _check_targets(jobs, overwrite, also_read)
    return jobs


def _check_targets(jobs: list[Job], overwrite: bool, also_read: Path | None) -> None:
    sources = [also_read, *(job.source for job in jobs)]
    # Inodes see through links, and through file systems that ignore case.
    inputs = {_identity(path) for path in sources if path and path.exists()}
    claimed = set()
    for target in (path for job in jobs for path in (job.output, job.error_map) if path):
        if target.exists() and _identity(target) in inputs:
            raise InputError(f"{target} is an input, and inputs are never overwritten")
        if target.is_file() and not overwrite:
            raise InputError(f"{target} exists; add --overwrite to replace it")
        if target.resolve() in claimed:
            raise InputError(f"two results would be written to {target}")
        claimed.add(target.resolve())


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
