"""`card.json`: what a model is, how it was made and how it scored. Reading it needs no Keras."""

import json
import os
from dataclasses import asdict, dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

from tfunroll.errors import InputError
from tfunroll.io import atomic_path

FORMAT_VERSION = 1
CARD_FILE = "card.json"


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
        newer = fields["format_version"] > FORMAT_VERSION
        card = None if newer else Card(**fields)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a valid model card: {error}") from error
    if card is None:
        raise InputError(f"{path} was written by a newer tfunroll; upgrade to open it")
    return card


def write_card(folder: Path, card: Card) -> None:
    with atomic_path(folder / CARD_FILE) as draft:
        draft.write_text(json.dumps(asdict(card), indent=2, ensure_ascii=False) + "\n", "utf-8")
