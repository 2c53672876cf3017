"""Writing that leaves either the whole result or what was there before."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from tfunroll.errors import InputError, is_disk_full

Publisher = Callable[[Path, Path], object]
_publisher: ContextVar[Publisher] = ContextVar("publisher", default=os.replace)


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
            _publisher.get()(draft, target)
    except Exception as error:
        if not isinstance(error, InputError) and not is_disk_full(error):
            _check_space(draft)
        raise
    finally:
        _remove(draft)


@contextmanager
def published_by(publisher: Publisher) -> Iterator[None]:
    """Within the block, `publisher(draft, path)` is what moves a finished file into place."""
    token = _publisher.set(publisher)
    try:
        yield
    finally:
        _publisher.reset(token)


def _check_space(draft: Path) -> None:
    """NumPy and libsndfile do not say why a write fell short, so ask the disk for more."""
    try:
        with (draft / "probe" if draft.is_dir() else draft).open("ab") as file:
            file.write(bytes(1 << 16))
    except OSError as error:
        if is_disk_full(error):
            raise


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
