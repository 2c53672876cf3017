"""A run's claim on its outputs, which no other run's result or user's file is lost to."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from tfunroll.cli.files import Job, Plan
from tfunroll.cli.journal import Journal, Record
from tfunroll.errors import InputError
from tfunroll.io.atomic import published_by


class Outputs:
    def __init__(self, plan: Plan, journal: Journal | None) -> None:
        self._plan, self._journal = plan, journal
        self._digests: dict[Path, str | None] = {}
        records = {job: journal.record_of(job) for job in plan.jobs} if journal else {}
        self.finished = {job: record for job, record in records.items() if record is not None}
        """The jobs that an earlier run of the same command did."""
        self.pending = [job for job in plan.jobs if job not in self.finished]
        self._found = {path: _stamp(path) for job in self.pending for path in plan.targets_of(job)}
        for path in self._found:
            if path.is_file() and not plan.overwrite and not (journal and journal.wrote(path)):
                raise InputError(f"{path} exists; add --overwrite to replace it")

    def start(self, job: Job) -> None:
        if self._journal:
            self._journal.note_start(job)

    def finish(self, job: Job, record: Record) -> None:
        if self._journal:
            digests = [self._digests.pop(path, None) for path in self._plan.targets_of(job)]
            self._journal.note_finish(job, digests, record)

    def publish(self, draft: Path, target: Path) -> None:
        """Move a result into place, unless that place has changed since the run began."""
        if self._journal:
            self._digests[target] = self._journal.note_draft(draft, target)
        with _locked(target.with_name(".tfunroll-move.lock"), blocking=True):
            if target in self._found and _stamp(target) not in (None, self._found[target]):
                raise InputError(f"something else wrote {target} during this run, and that is kept")
            draft.replace(target)


@contextmanager
def claimed(plan: Plan) -> Iterator[Outputs]:
    """A folder run's journal stays behind unless the block ends well."""
    with ExitStack() as stack:
        journal = None
        if plan.folder:
            stack.enter_context(_made(plan.folder))
            try:
                stack.enter_context(_locked(plan.folder / ".tfunroll-run.lock", blocking=False))
            except filelock.Timeout:
                raise InputError(f"another run is writing to {plan.folder}") from None
            journal = Journal(plan, plan.folder)
        outputs = Outputs(plan, journal)
        with published_by(outputs.publish):
            yield outputs
        if journal:
            journal.path.unlink(missing_ok=True)


@contextmanager
def _made(folder: Path) -> Iterator[None]:
    """New folders are removed again if they stay empty."""
    new = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        with suppress(OSError):
            for path in new:
                path.rmdir()


@contextmanager
def _locked(path: Path, blocking: bool) -> Iterator[None]:
    with filelock.FileLock(path, blocking=blocking):
        try:
            yield
        finally:
            # filelock notices when it has waited for a file that is gone. Windows refuses.
            with suppress(OSError):
                path.unlink()


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
