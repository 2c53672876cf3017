"""Writing that leaves either the whole result or what was there before."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a hidden sibling of `path` with the same suffix, and move it to `path` on success.

    The caller creates a file or a folder there, so it gets ordinary permissions. A file replaces
    a file and a folder replaces a folder. On failure `path` is left as it was.
    """
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = _hidden_sibling(target)
    try:
        yield draft
        if draft.is_dir() and target.is_dir():
            _replace_folder(draft, target)
        else:
            draft.replace(target)
    finally:
        _remove(draft)


def _hidden_sibling(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex}{path.suffix}")


def _replace_folder(draft: Path, target: Path) -> None:
    # A rename cannot overwrite a folder that has contents, so the old one steps aside first.
    previous = target.rename(_hidden_sibling(target))
    try:
        draft.rename(target)
    except BaseException:
        previous.rename(target)
        raise
    _remove(previous)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
