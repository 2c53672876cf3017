"""What all commands share: bad input ends in one line, and notices go to standard error."""

import atexit
import gc
import logging
from collections.abc import Callable
from functools import reduce
from typing import Any

import click

from tfunroll import runtime
from tfunroll.errors import DISK_FULL, InputError, is_disk_full


class Command(click.Command):
    def invoke(self, ctx: click.Context) -> Any:
        logging.basicConfig(format="%(message)s")
        runtime.keep_freed_memory()
        # Collecting TensorFlow's objects at exit would take longer than a small picture does.
        atexit.register(gc.freeze)
        try:
            return super().invoke(ctx)
        except (InputError, OSError) as error:
            unnamed = isinstance(error, OSError) and is_disk_full(error)
            raise click.ClickException(DISK_FULL if unnamed else str(error)) from error


def options(*decorators: Callable[..., Any]) -> Callable[..., Any]:
    """Several of click's decorators as one, in the order in which help lists them."""
    return lambda function: reduce(lambda inner, add: add(inner), reversed(decorators), function)
