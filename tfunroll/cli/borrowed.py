"""tfunroll train, study and export: the commands of the packages `train` and `serving`."""

import importlib
import importlib.util
import pkgutil
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

import click

_HOME = Path(__file__).parents[2]
"""The folder that holds the three packages, in a clone and in an installation alike."""


def _own(module: str) -> ModuleType:
    """Import from beside tfunroll, though the user's own train.py may come first on the path."""
    package = module.partition(".")[0]
    spec = PathFinder.find_spec(package, [str(_HOME)])
    if not (spec and spec.loader):
        raise click.ClickException(f"{_HOME / package} is missing; install tfunroll again")
    if getattr(sys.modules.get(package), "__file__", None) != spec.origin:
        sys.modules[package] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[package])
    return importlib.import_module(module)


class _Borrowed(click.Command):
    """Stands in a list of commands for a module's `main`, which is imported only to be run."""

    def __init__(self, name: str, module: str, help: str) -> None:
        super().__init__(name, help=help)
        self.module = module

    def make_context(self, *arguments: Any, **options: Any) -> click.Context:
        return _own(self.module).main.make_context(*arguments, **options)


class _Tasks(click.Group):
    """Each module of `train` that has a command called `main`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name in self._modules() if self.get_command(ctx, name)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._modules():
            return None
        return getattr(_own(f"train.{cmd_name}"), "main", None)

    def _modules(self) -> list[str]:
        return [
            each.name for each in pkgutil.iter_modules(_own("train").__path__) if not each.ispkg
        ]


train = _Tasks("train", help="Train a model for a task.", subcommand_metavar="TASK [OPTIONS]")
study = _Borrowed("study", "train.study.__main__", "Measure how many samples training needs.")
export = _Borrowed("export", "serving.export", "Export models for TF-Serving.")
