"""Working through files. In a folder, one that fails is reported and the rest are done."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import click

from tfunroll import strict_json
from tfunroll.cli.error_maps import check_error_map, write_error_map
from tfunroll.cli.files import IMAGES, Job, Naming, Plan, plan
from tfunroll.cli.journal import Record
from tfunroll.cli.outputs import Outputs, claimed
from tfunroll.cli.records import describe, of_pages
from tfunroll.errors import DISK_FULL, InputError, is_disk_full
from tfunroll.io import Picture, acquisition_of, check_writable, open_pages, read_pages, write_image
from tfunroll.io.stripping import stripped
from tfunroll.types import Array


class Restored(NamedTuple):
    picture: Picture
    record: Record
    """What is printed about it."""
    errors: Array | None = None
    """For the job's error map, in the shape of the pixels."""


Restorer = Callable[[Job, Picture], Restored | tuple[Picture, Record]]


@dataclass
class _Tally:
    outputs: Outputs
    count: int
    as_json: bool
    describe: Callable[[Record], str]
    failures: int = 0

    def attempt(self, job: Job, work: Callable[[], Record]) -> None:
        try:
            record = work()
            self.outputs.finish(job, record)
        except (InputError, OSError) as error:
            if self.count == 1:
                raise
            if is_disk_full(error):
                raise InputError(
                    f"Cannot write {job.output}: {DISK_FULL}; the same command carries on from here"
                ) from error
            named = "" if job.source.name in str(error) else f"{job.source}: "
            click.echo(f"Error: {named}{error}", err=True)
            self.failures += 1
        else:
            self.tell(job, record)

    def tell(self, job: Job, record: Record) -> None:
        record = {"input": str(job.source), "output": str(job.output)} | record
        click.echo(strict_json.dumps(record) if self.as_json else self.describe(record))


@contextmanager
def _tallied(planned: Plan, as_json: bool, describe: Callable[[Record], str]) -> Iterator[_Tally]:
    with claimed(planned) as outputs:
        tally = _Tally(outputs, len(planned.jobs), as_json, describe)
        for path in planned.unsupported:
            click.echo(f"Passed over {path}: not a supported type", err=True)
        if done := len(outputs.finished):
            click.echo(f"Carrying on: {done} of {tally.count} files are done already", err=True)
        if as_json:  # A program that reads the lines expects one for every file.
            for job, record in outputs.finished.items():
                tally.tell(job, record)
        yield tally
        if tally.failures:
            raise InputError(f"{tally.failures} of {tally.count} files failed")


def work_through(
    planned: Plan,
    work: Callable[[Job], Record],
    as_json: bool,
    describe: Callable[[Record], str] = describe,
) -> None:
    """For work that reads and writes as it goes."""
    with _tallied(planned, as_json, describe) as tally:
        for job in tally.outputs.pending:
            tally.outputs.start(job)
            tally.attempt(job, partial(work, job))


def restore_files(
    restore: Restorer,
    source: Path,
    output: str,
    overwrite: bool,
    as_json: bool,
    sidecar: Path | None = None,
    also_read: Sequence[Path] = (),
    strip_metadata: bool = False,
    naming: Naming = IMAGES,
    preview: Callable[[list[Path]], None] | None = None,
    in_pieces: bool = False,
    maps_errors: bool = False,
) -> None:
    """While one picture is restored, the next is read and the last is written.

    `preview` is shown all inputs before the first is restored. With `in_pieces`, `restore` can
    work through pixels that stay on disk. With `maps_errors`, it gives the errors for each job's
    map; otherwise it writes that file itself.
    """

    def read(job: Job) -> list[Picture]:
        tally.outputs.start(job)
        pages = (open_pages if in_pieces else read_pages)(job.source)
        check_writable(job.output, *pages)
        if job.sidecar and maps_errors:
            check_error_map(job.sidecar, pages)
        elif job.sidecar and len(pages) > 1:
            raise InputError(f"it has {len(pages)} pictures, and {job.sidecar} is for one")
        return pages

    planned = plan(source, output, sidecar, overwrite, list(also_read), naming)
    with (
        _tallied(planned, as_json, describe) as tally,
        ThreadPoolExecutor(1) as reader,
        ThreadPoolExecutor(1) as writer,
    ):
        if not (jobs := tally.outputs.pending):
            return
        if preview:
            preview([job.source for job in planned.jobs])
        upcoming, writing = reader.submit(read, jobs[0]), writer.submit(lambda: None)
        for job, following in zip_longest(jobs, jobs[1:]):
            reading = upcoming
            if following:
                upcoming = reader.submit(read, following)
            # This thread computes, so that Ctrl-C stops it. A failure waits its turn to be told.
            restored: Future[list[Restored]] = Future()
            try:
                restored.set_result([Restored(*restore(job, page)) for page in reading.result()])
            except (InputError, OSError) as error:
                restored.set_exception(error)
            writing.result()
            attempt = partial(
                tally.attempt, job, partial(_write, job, restored, strip_metadata, maps_errors)
            )
            writing = writer.submit(copy_context().run, attempt)  # It has the claim on the outputs.
        writing.result()


def _write(
    job: Job, restored: Future[list[Restored]], strip_metadata: bool, maps_errors: bool
) -> Record:
    pages, records, maps = map(list, zip(*restored.result(), strict=True))
    if len(pages) > 1:
        names = (acquisition_of(page).name for page in pages)
        records = [({"scene": x} if x else {}) | y for x, y in zip(names, records, strict=True)]
    record = of_pages(records)
    pages = list(map(stripped, pages)) if strip_metadata else pages
    if job.sidecar and any(each is not None for each in maps):
        write_error_map(job.sidecar, pages, maps)
        record["error_map"] = str(job.sidecar)
    elif job.sidecar and maps_errors:
        click.echo(f"{job.sidecar} was not written: {records[0]['risk']['reason']}", err=True)
    write_image(job.output, *pages)
    return record
