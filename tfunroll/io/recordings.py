"""Finding the recordings of a collection, and telling whose voice each is."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.audio import LARGEST, READ, AudioFile
from tfunroll.io.sources import Collection, Source, list_sources
from tfunroll.types import Array


def list_recordings(collection: Collection) -> list[Source]:
    return list_sources(collection, READ, "recordings")


def train_and_test(collection: Collection) -> tuple[Collection, Path | None]:
    """The two halves of a folder that is split as TIMIT is; any other is all for training."""
    if isinstance(collection, str | os.PathLike) and Path(collection).is_dir():
        parts = {path.name.lower(): path for path in Path(collection).iterdir() if path.is_dir()}
        if {"train", "test"} <= parts.keys():
            return parts["train"], parts["test"]
    return collection, None


def speakers_of(sources: list[Source]) -> list[str]:
    """The number before a dash, as in LibriSpeech; else the folder, as in TIMIT; else the file."""
    folders = {source.parent for source in sources if isinstance(source, Path)}

    def speaker(index: int, source: Source) -> str:
        if isinstance(source, Path) and (number := re.match(r"\d+-", source.name)):
            return number[0]
        return str(source.parent if isinstance(source, Path) and len(folders) > 1 else index)

    return [speaker(*pair) for pair in enumerate(sources)]


def mono_blocks(source: Source, rate: int) -> Iterator[Array]:
    """The mean of a file's channels at `rate`. An array is taken to be mono at that rate."""
    if isinstance(source, Path):
        yield from (block.mean(axis=1) for block in AudioFile(source).blocks(rate))
    elif source.ndim == 1 and source.dtype.kind == "f" and (np.abs(source) < LARGEST).all():
        yield source.astype(np.float32)
    else:
        raise InputError(
            f"a recording is one axis of finite floats, not {source.dtype} of shape {source.shape}"
        )
