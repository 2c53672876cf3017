"""The files with which TF-Serving starts on a folder of exports."""

import re
from importlib.resources.abc import Traversable
from pathlib import Path

from google.protobuf import text_format

from tfunroll.deploy.export import latest_version
from tfunroll.deploy.protos import ModelServerConfig
from tfunroll.errors import InputError
from tfunroll.io import atomic_path

MOUNT = "/models"
"""Where the compose file puts the folder."""
NAME = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)


def check_name(name: str) -> None:
    if not NAME.fullmatch(name):
        raise InputError(f"{name!r} cannot be part of a URL; choose another with --name")


def write_configuration(folder: Path, templates: Traversable) -> None:
    """Models are added to those that `models.config` has. What the user has edited stays."""
    path, config = folder / "models.config", ModelServerConfig()
    try:
        text_format.Parse(path.read_text("utf-8") if path.exists() else "", config)
    except (text_format.ParseError, UnicodeError) as error:
        raise InputError(f"{path} is not a valid configuration: {error}") from error
    models = config.model_config_list.config
    present = {each.name for each in folder.iterdir() if each.is_dir() and latest_version(each)}
    added = sorted(filter(NAME.fullmatch, present - {model.name for model in models}))
    for name in added:
        models.add(name=name, base_path=f"{MOUNT}/{name}", model_platform="tensorflow")
    if added:
        with atomic_path(path) as draft:
            draft.write_text(text_format.MessageToString(config), "utf-8")
    for name in ("batching.config", "compose.yaml"):
        if not (folder / name).exists():
            (folder / name).write_bytes((templates / name).read_bytes())
