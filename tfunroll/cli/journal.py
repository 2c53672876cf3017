"""What a folder run has written, so that the same command can carry on after an interruption.

Files are known by their content, since names and dates prove nothing about who wrote them.
"""

import hashlib
import json
import uuid
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import click

from tfunroll.cli.files import Job, Plan
from tfunroll.io.paths import is_zarr
from tfunroll.models.card import find_folder, shipped_folders

Record = dict[str, Any]
_WITHOUT_EFFECT = ("output", "overwrite", "as_json")


class Journal:
    """A hidden file in the output folder, named after all that decides the results."""

    def __init__(self, plan: Plan, folder: Path) -> None:
        self.path = folder / f".tfunroll-{_identity(plan)}.jsonl"
        self._plan = plan
        self._inputs: dict[Job, list[str | None]] = {}
        self._written: set[tuple[str, str | None]] = set()
        self._finished: dict[str, tuple[list[str | None], Record]] = {}
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            with suppress(ValueError, KeyError, TypeError):  # A run may be stopped in mid-line.
                entry = json.loads(line)
                if "written" in entry:
                    self._written.add((entry["written"], entry["digest"]))
                else:
                    self._finished[entry["finished"]] = entry["digests"], entry["record"]

    def wrote(self, path: Path) -> bool:
        """Whether the file is as this command left it."""
        return bool(self._written) and (str(path.resolve()), _digest(path)) in self._written

    def record_of(self, job: Job) -> Record | None:
        """That of a finished job whose input and outputs have not changed since."""
        digests, record = self._finished.get(str(job.output.resolve()), (None, None))
        files = [*self._plan.files_of(job.source), *self._plan.targets_of(job)]
        return record if digests and digests == list(map(_digest, files)) else None

    def note_start(self, job: Job) -> None:
        """Before the input is read, so that a later change to it shows."""
        self._inputs[job] = list(map(_digest, self._plan.files_of(job.source)))

    def note_draft(self, draft: Path, target: Path) -> str | None:
        """Before it is moved into place, so that no result is ever there unrecorded."""
        self._append({"written": str(target.resolve()), "digest": (digest := _digest(draft))})
        return digest

    def note_finish(self, job: Job, digests: list[str | None], record: Record) -> None:
        digests = self._inputs.pop(job) + digests
        self._append({"finished": str(job.output.resolve()), "digests": digests, "record": record})

    def _append(self, entry: dict[str, Any]) -> None:
        with self.path.open("a") as file:
            file.write(f"\n{json.dumps(entry)}")


def _identity(plan: Plan) -> str:
    context = click.get_current_context(silent=True)
    if context is None:
        return uuid.uuid4().hex  # Without a command, no later run is known to be the same.
    options = {
        name: str(value.resolve() if isinstance(value, Path) else value)
        for name, value in context.params.items()
        if name not in _WITHOUT_EFFECT
    }
    files = [part for path in plan.also_read for part in plan.files_of(path)]
    if not context.params.get("server"):
        model = context.params.get("model")
        for folder in [find_folder(model)] if model else shipped_folders().values():
            files += [folder / "card.json", folder / "model.keras"]
    facts = [version("tfunroll"), context.command.name, options, list(map(_digest, files))]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]


def _digest(path: Path) -> str | None:
    try:
        if is_zarr(path):
            parts = {str(x.relative_to(path)): _digest(x) for x in path.rglob("*") if x.is_file()}
            return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None
