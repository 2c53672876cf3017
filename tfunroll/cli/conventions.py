"""What all commands share: bad input ends in one line, and notices go to standard error."""

import logging
from typing import Any

import click

from tfunroll.errors import InputError


class Command(click.Command):
    def invoke(self, ctx: click.Context) -> Any:
        logging.basicConfig(format="%(message)s")
        try:
            return super().invoke(ctx)
        except (InputError, OSError) as error:
            raise click.ClickException(str(error)) from error
