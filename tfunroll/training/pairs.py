"""Matching noisy pictures with other pictures of the same scenes."""

import os
from pathlib import Path
from typing import NamedTuple

from tfunroll.errors import InputError
from tfunroll.io.sources import Collection, Source, list_sources


class Pair(NamedTuple):
    noisy: Source
    target: Source


def paired(noisy: Collection, targets: Collection) -> list[Pair]:
    """Two folders are matched by their files' names, whatever the formats; lists, in order."""
    ours, theirs = list_sources(noisy), list_sources(targets)
    if _is_folder(noisy) and _is_folder(targets):
        by_name = {_name(path, targets): path for path in theirs}
        if len(by_name) < len(theirs):
            raise InputError(f"{targets} has files whose names differ only in their endings")
        if lonely := [path for path in ours if _name(path, noisy) not in by_name]:
            raise InputError(f"{lonely[0]} has no counterpart of the same name in {targets}")
        theirs = [by_name[_name(path, noisy)] for path in ours]
    if len(ours) != len(theirs):
        raise InputError(f"there are {len(ours)} noisy pictures, but {len(theirs)} counterparts")
    return list(map(Pair, ours, theirs))


def _is_folder(collection: Collection) -> bool:
    return isinstance(collection, str | os.PathLike) and Path(collection).is_dir()


def _name(path: Source, folder: Collection) -> Path:
    assert isinstance(path, Path) and isinstance(folder, str | os.PathLike)
    return path.relative_to(folder).with_suffix("")
