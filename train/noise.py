"""python -m train.noise"""

from pathlib import Path
from typing import Any

import click

from tfunroll import runtime
from tfunroll.cli.conventions import Command


@click.command(cls=Command)
@click.option("--data", metavar="DIR", required=True, help="Clean photographs.")
@click.option("--val", metavar="DIR", required=True, help="Others, to validate on.")
@click.option("--out", metavar="DIR", type=Path, default="runs/noise", show_default=True)
@click.option("--init", metavar="DIR", type=Path, help="An estimator to go on from.")
@click.option("--terms", default="not stated", help="The data's source and licence, for the card.")
@click.option("--pictures", type=click.IntRange(1), default=36_000, show_default=True)
@click.option("--steps", type=click.IntRange(1), default=15_000, show_default=True)
def main(**options: Any) -> None:
    """Train the noise estimator, on simulated pictures that take 50 kB of memory each."""
    runtime.start()
    from tfunroll.training.estimator import fit_estimator

    estimator = fit_estimator(**options)
    click.echo(f"Model        {estimator.folder}")


if __name__ == "__main__":
    main()
