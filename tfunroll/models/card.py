"""`card.json`: what a model is, how it was made and how it scored. Reading it needs no Keras."""

import json
import math
import os
from dataclasses import asdict, dataclass, field
from importlib import resources
from pathlib import Path
from types import NoneType
from typing import Any

from tfunroll import strict_json
from tfunroll.errors import InputError
from tfunroll.io import atomic_path

FORMAT_VERSION = 2
CARD_FILE = "card.json"
_NUMBER = int, float
_KINDS: dict[str, tuple[type, ...]] = {
    "task": (str,),
    "configuration": (dict,),
    "training": (dict,),
    "training.recipe": (dict,),
    "training.recipe.sigma": (*_NUMBER, NoneType),
    "training.recipe.early_share": (*_NUMBER, NoneType),
    "data": (dict,),
    "data.name": (str,),
    "data.terms": (str,),
    "data.matrix": (str,),
    "data.noisy_pictures": (list,),
    "data.noisy_pictures[]": (str,),
    "scores": (dict,),
    "calibration": (dict, NoneType),
    "calibration.hidden": (list,),
    "calibration.hidden[]": (list,),
    "calibration.hidden[][]": _NUMBER,
    "calibration.correction": (list,),
    "calibration.correction[]": _NUMBER,
    "calibration.log_spread": (list,),
    "calibration.log_spread[]": _NUMBER,
    "format_version": (int,),
}
"""The types of the entries that the program reads, where a card has them."""
_WORDS = {str: "text", dict: "an object", list: "a list", int: "a number"}


@dataclass(frozen=True)
class Card:
    task: str
    configuration: dict[str, Any]
    training: dict[str, Any]
    """The command, the recipe, the steps and minutes spent, and the hardware."""
    data: dict[str, Any]
    """The training data's name and terms."""
    scores: dict[str, Any] = field(default_factory=dict)
    calibration: dict[str, Any] | None = None
    """What lets the model estimate errors when σ is unknown; see `train.calibrate`."""
    format_version: int = FORMAT_VERSION

    def check_task(self, task: str) -> None:
        if self.task != task:
            theirs, ours = (name.replace("speech", "recover speech") for name in (self.task, task))
            raise InputError(f"the model was trained to {theirs}, not to {ours}")


def shipped_folders() -> dict[str, Path]:
    root = Path(str(resources.files("tfunroll.saved_models")))
    return {card.parent.name: card.parent for card in sorted(root.glob(f"*/{CARD_FILE}"))}


def estimator_folder() -> Path:
    """That of the noise estimator, which every image model uses and which restores nothing."""
    return Path(str(resources.files("tfunroll.saved_models"))) / "estimators" / "noise"


def volume_folder(task: str) -> Path:
    """That of a shipped network for volumes, which is neither exported nor served."""
    return Path(str(resources.files("tfunroll.saved_models"))) / "volumes" / task


def exact_deblurrer_folder() -> Path:
    """That of the deblurrer for simulations, which never doubts its kernel."""
    return Path(str(resources.files("tfunroll.saved_models"))) / "exact" / "deblur"


def find_folder(model: str | os.PathLike[str]) -> Path:
    """The folder of a shipped name or a path. Write `./denoise` for a folder of a shipped name."""
    shipped = shipped_folders()
    if isinstance(model, str) and model in shipped:
        return shipped[model]
    if not (Path(model) / CARD_FILE).is_file():
        raise InputError(
            f"{model} is neither a shipped model ({', '.join(shipped)}) "
            f"nor a finished model folder with a {CARD_FILE}"
        )
    return Path(model)


def read_card(folder: Path) -> Card:
    path = folder / CARD_FILE
    try:
        fields = json.loads(path.read_bytes())
        if not isinstance(fields, dict) or "format_version" not in fields:
            raise ValueError("it has no format_version")
        _check_kinds("format_version", fields["format_version"])
        card = None if fields["format_version"] > FORMAT_VERSION else _checked(fields)
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not a valid model card: {error}") from error
    if card is None:
        raise InputError(f"{path} was written by a newer tfunroll; upgrade to open it")
    return card


def _checked(fields: dict[str, Any]) -> Card:
    for name, value in fields.items():
        _check_kinds(name, value)
    card = Card(**fields)
    if card.calibration:
        lengths = {len(card.calibration.get(name, ())) for name in ("correction", "log_spread")}
        if len(lengths) > 1 or 0 in lengths:
            raise ValueError("its calibration needs a correction and a log_spread of one length")
    return card


def _check_kinds(name: str, value: Any) -> None:
    if name not in _KINDS:
        return
    if type(value) not in _KINDS[name] or (type(value) is float and not math.isfinite(value)):
        raise ValueError(f"{name} must be {_WORDS[_KINDS[name][0]]}, not {json.dumps(value)[:40]}")
    if isinstance(value, dict):
        for key, member in value.items():
            _check_kinds(f"{name}.{key}", member)
    elif isinstance(value, list):
        for member in value:
            _check_kinds(f"{name}[]", member)


def write_card(folder: Path, card: Card) -> None:
    text = strict_json.dumps(asdict(card), indent=2, ensure_ascii=False)
    with atomic_path(folder / CARD_FILE) as draft:
        draft.write_text(text + "\n", "utf-8")
