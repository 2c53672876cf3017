"""Claiming a folder for a training run, so that nothing in it is lost."""

import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from tfunroll.errors import InputError
from tfunroll.io import atomic_path
from tfunroll.models.card import CARD_FILE

CHECKPOINTS = "checkpoints"
LAST_GOOD = "last_good"
SETTINGS_FILE = "settings.json"


def default_folder(task: str) -> Path:
    """The first of runs/TASK, runs/TASK-2, ... that holds no finished model."""
    names = itertools.chain([task], (f"{task}-{number}" for number in itertools.count(2)))
    folders = (Path("runs", name) for name in names)
    return next(folder for folder in folders if not (folder / CARD_FILE).exists())


def check_unfinished(folder: Path) -> None:
    started = (folder / CHECKPOINTS / SETTINGS_FILE).exists()
    if (folder / CARD_FILE).exists() or (not started and (folder / "model.keras").exists()):
        raise InputError(
            f"{folder} holds a finished model; choose another --out, and --init {folder} to go on "
            "from it"
        )


@contextmanager
def claim(folder: Path, settings: dict[str, Any]) -> Iterator[None]:
    """Lock `folder` for a new run, or for resuming one with the same settings."""
    checkpoints = folder / CHECKPOINTS
    checkpoints.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(checkpoints / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another run is training in {folder}") from None
    with lock:
        check_unfinished(folder)
        record = checkpoints / SETTINGS_FILE
        if (checkpoints / "checkpoint").exists():
            before = _read_settings(record)
            if before.get("loss") == "sure" and began_in_format_1(folder):
                # Its digest was of whitened pictures, so only their number can be compared.
                before["data"] = before["data"].split("(")[0] + "(" + settings["data"].split("(")[1]
            # These were measured on other random numbers.
            before.pop("the measurements' roughness", None)
            if "the mask's samples" in before and not before["mask"]:
                del before["the mask's samples"]
            check_same(before, settings, folder)
        else:
            with atomic_path(record) as draft:
                draft.write_text(json.dumps(settings, indent=2))
        yield


def record_seen(checkpoints: Path, fingerprints: set[str]) -> frozenset[str]:
    """Add to the list of noisy pictures that the run has trained on, and return all of it."""
    record = checkpoints / "seen.txt"
    known = frozenset(record.read_text().split() if record.exists() else ())
    if not fingerprints <= known:
        with atomic_path(record) as draft:
            draft.write_text("\n".join(sorted(known | fingerprints)))
    return known | fingerprints


def began_in_format_1(folder: Path) -> bool:
    """For an image model's run."""
    checkpoints = folder / CHECKPOINTS
    started = (checkpoints / "checkpoint").exists()
    return started and "real_noise" not in _read_settings(checkpoints / SETTINGS_FILE)


def damaged(checkpoints: Path) -> InputError:
    return InputError(
        f"cannot resume the run in {checkpoints.parent}: its checkpoint is damaged or truncated. "
        f"Delete {checkpoints} to start again, or choose another --out"
    )


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        return {**json.loads(path.read_bytes())}
    except (FileNotFoundError, ValueError, TypeError) as error:
        raise damaged(path.parent) from error


def check_same(before: dict[str, Any], now: dict[str, Any], folder: Path) -> None:
    changes = [
        f"{name} was {value} and is now {now.get(name)}"
        for name, value in before.items()
        if now.get(name) != value
    ]
    if changes:
        raise InputError(
            f"cannot resume the run in {folder}: {'; '.join(changes)}. Choose another --out"
        )
