"""python -m train.study"""

import importlib
import re
from typing import Any

import click

from tfunroll import runtime
from tfunroll.cli.conventions import Command
from train.study.plan import Plan, Share

STUDIES = {
    "denoise": ("images", "DenoisingStudy"),
    "deblur": ("images", "ImageStudy"),
    "mri": ("mri", "MriStudy"),
    "speech": ("speech", "SpeechStudy"),
}


class ListCommand(Command):
    """Reads `--sizes 10 100` as `--sizes 10 --sizes 100`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        lists = {option.opts[0] for option in self.params if option.multiple}
        spread: list[str] = []
        for word in args:
            if len(spread) > 1 and spread[-2] in lists and re.match(r"-?\.?\d", word):
                spread.append(spread[-2])
            spread.append(word)
        return super().parse_args(ctx, spread)


@click.command(cls=ListCommand)
@click.argument("task", type=click.Choice(list(STUDIES)))
@click.option("--data", metavar="DIR", help="Clean data.  [default: built-in examples]")
@click.option("--val", metavar="DIR", help="Chooses learning rates.  [default: part of --data]")
@click.option("--test", metavar="DIR", help="Gives the results.  [default: part of --data]")
@click.option("--out", metavar="DIR", help="[default: runs/study-TASK]")
@click.option(
    "--preset",
    type=click.Choice(["fast", "paper"]),
    default="fast",
    show_default=True,
    help="paper is the full published protocol, and is meant for GPUs.",
)
@click.option(
    "--network",
    type=click.Choice(["paper", "fast"]),
    default="paper",
    show_default=True,
    help="fast is the image network that the training commands use.",
)
@click.option("--sizes", metavar="N ...", type=int, multiple=True, help="Training-set sizes.")
@click.option("--sigma", "sigmas", metavar="S ...", type=float, multiple=True, help="Noise levels.")
@click.option("--rates", metavar="R ...", type=float, multiple=True, help="Learning rates to try.")
@click.option("--seeds", metavar="COUNT", type=int, default=2, show_default=True)
@click.option("--steps", type=int, help="The length of each run.")
@click.option("--batch-size", type=int)
@click.option("--width", type=int, help="Channels of the image network.")
@click.option("--alphas", metavar="A ...", type=float, multiple=True, help="Starts of α to try.")
@click.option("--patch-size", type=int, help="For MRI, the side of the central crop.")
@click.option("--test-side", type=int, help="The side of the test images' central crops.")
@click.option("--units/--no-units", default=True, help="denoise: also train the symmetric units.")
@click.option("--frame-length", type=int, help="speech: n.")
@click.option("--ratios", metavar="R ...", type=float, multiple=True, help="speech: m/n.")
@click.option("--decoder", type=click.Choice(["dad", "ista"]), help="speech: this one only.")
@click.option("--redundancies", metavar="N ...", type=int, multiple=True, help="speech: N/n.")
@click.option(
    "--scales", metavar="S ...", type=int, multiple=True, help="speech: more starts of ΦᵀΦ."
)
@click.option(
    "--share", metavar="K/N", type=Share.parse, default="1/1", help="This machine's runs."
)
def main(share: Share, **options: Any) -> None:
    """How many samples are needed, and should weights be shared? For speech: does redundancy help?

    Run the same command again to resume.
    """
    plan = Plan(**options)
    runtime.start()
    from train.study.runner import run_study

    module, name = STUDIES[plan.task]
    report = run_study(getattr(importlib.import_module(f"train.study.{module}"), name)(plan), share)
    click.echo("\n".join(report.findings))
    click.echo(f"Results      {plan.folder / report.TABLE_FILE}")
    click.echo(f"Report       {plan.folder / report.PAGE_FILE}")
    click.echo(f"TensorBoard  tensorboard --logdir {plan.folder / 'logs'}")


if __name__ == "__main__":
    main()
