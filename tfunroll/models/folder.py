"""The model folder: `model.keras` beside its card."""

import functools
import os
import zipfile
from pathlib import Path
from typing import TypeVar

import keras

from tfunroll.errors import InputError
from tfunroll.io import atomic_path
from tfunroll.models.card import CARD_FILE, Card, find_folder, read_card, volume_folder, write_card
from tfunroll.models.served import Served
from tfunroll.models.speech import SpeechDecoder
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.models.volumes import VolumeNetwork
from tfunroll.runtime import check_not_forked

MODEL_FILE = "model.keras"

Network = UnrolledNetwork | Served
Model = Network | str | os.PathLike[str] | None
"""A loaded or served model, a shipped name or a model folder; None is the task's shipped one."""
Volumetric = TypeVar("Volumetric", bound=VolumeNetwork)


def load_model(model: str | os.PathLike[str]) -> keras.Model:
    """Load a shipped model by name, or a model folder, in Keras's safe mode."""
    check_not_forked()
    folder = find_folder(model)
    card, path = read_card(folder), folder / MODEL_FILE
    try:
        network = keras.saving.load_model(path.resolve(), compile=False, safe_mode=True)
    except (OSError, ValueError, TypeError, KeyError, zipfile.BadZipFile) as error:
        if "arbitrary code" in str(error):
            raise InputError(f"{path} holds code, which is never loaded") from error
        raise InputError(f"{path} is missing, damaged or not a tfunroll model") from error
    if not isinstance(network, UnrolledNetwork | SpeechDecoder | VolumeNetwork):
        raise InputError(f"{path} is not a tfunroll model")
    network.card, network.folder = card, folder
    return network


def cached_model(model: str | os.PathLike[str]) -> UnrolledNetwork:
    """A model for restoring with, shared by callers and loaded again only when its card changes."""
    folder = find_folder(model).resolve()
    return _load_version(folder, (folder / CARD_FILE).stat().st_mtime_ns)


def model_for(task: str, model: Model) -> Network:
    """The network that a caller named, or the shipped one, if it was trained for `task`."""
    check_not_forked()
    network = model if isinstance(model, Network | VolumeNetwork) else cached_model(model or task)
    if network.card:
        network.card.check_task(task)
    return network


def volume_model(kind: type[Volumetric], model: Model | VolumeNetwork = None) -> Volumetric:
    """As `model_for`. The shipped one is named as its task is."""
    check_not_forked()
    if isinstance(model, Served):
        raise InputError("a server deblurs planes only, not volumes")
    if not isinstance(model, keras.Model):
        model = cached_model(volume_folder(kind.TASK) if model in (None, kind.TASK) else model)
    if not isinstance(model, kind):
        raise InputError(f"the model was not trained to {kind.TASK}")
    return model


@functools.lru_cache(maxsize=4)
def _load_version(folder: Path, modified: int) -> UnrolledNetwork:
    network = load_model(folder)
    if isinstance(network, SpeechDecoder):
        raise InputError("the model was trained to recover speech, not images")
    return network


def save_model(network: keras.Model, card: Card, folder: Path) -> None:
    """Write the model and then the card, whose presence marks the folder as finished."""
    with atomic_path(folder / MODEL_FILE) as draft:
        network.save(draft)
    write_card(folder, card)
    network.card, network.folder = card, folder
