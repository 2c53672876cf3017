"""What the training commands share: most of their options, and the closing summary."""

from collections.abc import Callable
from typing import Any

import click

import tfunroll
from tfunroll.cli.conventions import Command, options
from tfunroll.evaluation.protocols import describe
from tfunroll.task import task_named

grey_option = click.option("--grey", is_flag=True, help="Spend all of the training on grey images.")


def run_options(task: str, items: str, examples: str) -> Callable[..., Any]:
    """The options of any task's run."""
    option = click.option
    return options(
        option("--data", metavar="DIR", help=f"Training {items}.  [default: {examples}]"),
        option("--val", metavar="DIR", help=f"Validation {items}.  [default: part of --data]"),
        option("--out", metavar="DIR", help=f"The model folder.  [default: runs/{task}]"),
        option("--terms", help="The data's source and licence, for the model's card."),
        option("--minutes", type=float, help="Fit the schedule to this time.  [default: 5]"),
        option("--steps", type=int, help="Train for this many steps, reproducibly."),
        option(
            "--preset",
            type=click.Choice(["fast", "full", "paper"]),
            default="fast",
            show_default=True,
        ),
        option("--init", metavar="MODEL", help="Start from a shipped model or a model folder."),
        option("--seed", type=int, default=0, show_default=True),
        option("--batch-size", type=int),
        option("--learning-rate", type=float),
    )


def training_command(
    task: str, examples: str = "built-in photographs"
) -> Callable[[Callable[..., None]], click.Command]:
    option = click.option
    shared = options(
        run_options(task, "images", examples),
        option("--samples", type=int, help="Train on this many fixed patches, unaugmented."),
        option("--sharing", type=click.Choice(["shared", "changing"]), help="Among iterations."),
        option("--iterations", type=int, help="Unrolled iterations."),
        option("--width", type=int, help="Channels of the proximal block."),
        option("--blocks", type=int, help="Residual blocks in the middle of the proximal block."),
        option("--patch-size", type=int),
    )
    return lambda function: click.command(cls=Command)(shared(function))


def train(task: str, settings: dict[str, Any], summary: Callable[..., str] | None = None) -> None:
    model = tfunroll.fit(task=task, **settings)
    if not model.folder:
        return  # Another worker is the chief.

    if not model.card.scores:
        click.echo(f"Model        {model.folder}")
        return  # Scoring and exporting need TensorFlow.

    from tfunroll.deploy.export import latest_version
    from tfunroll.training.experiment import PICTURE_FILE

    click.echo((summary or _summary)(model.card.scores["validation"]))
    click.echo(f"Model        {model.folder}")
    click.echo(f"Picture      {model.folder / PICTURE_FILE}")
    click.echo(f"TensorBoard  tensorboard --logdir {model.folder / 'logs'}")
    if task_named(task).signatures:
        click.echo(f"SavedModel   {model.folder / str(latest_version(model.folder))}")


def _summary(scores: dict[str, Any]) -> str:
    heading = f"On {scores['images']} held-out images"
    if "held_out_error" in scores:
        return f"Validated on the held-out samples of {scores['images']} slices, which give no PSNR"
    if "gain" in scores:
        return (
            f"{heading}, the results are {_decibels(scores['gain'])} nearer to their counterparts"
        )
    if "psnr" not in scores:
        if scores["sure_gain"] is None:
            return "Validated by SURE, which gives a figure only with --sigma and unclipped noise"
        return f"{heading}, the gain by SURE is {_decibels(scores['sure_gain'])}"
    sure = f"; SURE estimates {_decibels(scores['sure_psnr'])}" if "sure_psnr" in scores else ""
    return (
        f"{heading} at {describe(scores)}: PSNR {_decibels(scores['psnr'])}, up from "
        f"{_decibels(scores['input_psnr'])}{sure}"
    )


def _decibels(value: float | None) -> str:
    return "not measurable" if value is None else f"{value:.2f} dB"
