"""Working through files. In a folder, one that fails is reported and the rest are done."""

import json
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import click

from tfunroll.cli.files import Job, plan
from tfunroll.cli.records import describe, of_pages
from tfunroll.errors import InputError
from tfunroll.io import Picture, check_writable, read_pages, write_image
from tfunroll.io.stripping import stripped

Record = dict[str, Any]
Restorer = Callable[[Job, Picture], tuple[Picture, Record]]
"""Gives the restored picture, and what is printed about it."""


@dataclass
class _Tally:
    count: int
    as_json: bool
    describe: Callable[[Record], str] = describe
    failures: int = 0

    def attempt(self, job: Job, work: Callable[[], Record]) -> None:
        try:
            record = {"input": str(job.source), "output": str(job.output)} | work()
        except (InputError, OSError) as error:
            if self.count == 1:
                raise
            named = "" if job.source.name in str(error) else f"{job.source}: "
            click.echo(f"Error: {named}{error}", err=True)
            self.failures += 1
        else:
            click.echo(json.dumps(record) if self.as_json else self.describe(record))

    def finish(self) -> None:
        if self.failures:
            raise InputError(f"{self.failures} of {self.count} files failed")


def work_through(
    jobs: list[Job],
    work: Callable[[Job], Record],
    as_json: bool,
    describe: Callable[[Record], str] = describe,
) -> None:
    """For work that reads and writes as it goes."""
    tally = _Tally(len(jobs), as_json, describe)
    for job in jobs:
        tally.attempt(job, partial(work, job))
    tally.finish()


def restore_files(
    restore: Restorer,
    source: Path,
    output: str,
    overwrite: bool,
    as_json: bool,
    error_map: Path | None = None,
    also_read: Path | None = None,
    strip_metadata: bool = False,
) -> None:
    """While one picture is restored, the next is read and the last is written."""
    jobs = plan(source, output, error_map, overwrite, [also_read] if also_read else [])
    tally = _Tally(len(jobs), as_json)
    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
        upcoming, writing = (
            reader.submit(_read, jobs[0], strip_metadata),
            writer.submit(lambda: None),
        )
        for job, following in zip_longest(jobs, jobs[1:]):
            reading = upcoming
            if following:
                upcoming = reader.submit(_read, following, strip_metadata)
            # This thread computes, so that Ctrl-C stops it. A failure waits its turn to be told.
            restored: Future[list[tuple[Picture, Record]]] = Future()
            try:
                restored.set_result([restore(job, page) for page in reading.result()])
            except (InputError, OSError) as error:
                restored.set_exception(error)
            writing.result()
            writing = writer.submit(tally.attempt, job, partial(_write, job, restored))
        writing.result()
    tally.finish()


def _read(job: Job, strip_metadata: bool) -> list[Picture]:
    pages = read_pages(job.source)
    check_writable(job.output, *pages)
    if job.error_map and len(pages) > 1:
        raise InputError("its pages are unlike, so they have no one error map")
    return list(map(stripped, pages)) if strip_metadata else pages


def _write(job: Job, restored: Future[list[tuple[Picture, Record]]]) -> Record:
    pages, records = zip(*restored.result(), strict=True)
    write_image(job.output, *pages)
    return of_pages(list(records))
