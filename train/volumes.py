"""What the two commands that train on volumes share."""

from collections.abc import Callable
from typing import Any

import click

from tfunroll.cli.conventions import Command, options
from train.common import run_options, train


def volume_command(task: str) -> Callable[[Callable[..., None]], click.Command]:
    option = click.option
    shared = options(
        run_options(task, "volumes, with little noise", "simulated specimens"),
        option("--data-share", default=0.7, show_default=True, help="The rest is simulated."),
        option("--photographs", metavar="DIR", help="What simulated films show."),
        option("--samples", type=int, help="Volumes to simulate before training.  [default: 256]"),
        option("--width", type=int, help="Channels of the network."),
        option("--patch-size", type=int),
    )
    return lambda function: click.command(cls=Command)(shared(function))


def train_on_volumes(task: str, settings: dict[str, Any]) -> None:
    summary = (
        "On {volumes} held-out volumes: PSNR {psnr:.2f} dB, and {start_psnr:.2f} dB without it"
    )
    train(task, settings, summary.format_map)
