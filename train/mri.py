"""python -m train.mri"""

from typing import Any

import click

from tfunroll.cli.mri import hint_options
from train.common import train, training_command


@training_command("mri", examples="generated phantoms")
@click.option(
    "--loss",
    type=click.Choice(["mse", "ssdu"]),
    default="mse",
    show_default=True,
    help="mse learns from images or full k-space, ssdu from undersampled k-space.",
)
@click.option("--mask", help="The one mask, as a file or as in poisson:20.  [default: all kinds]")
@click.option("--coils", type=int, help="The one number of coils to simulate.  [default: 1 and 6]")
@click.option("--sigma", type=float, help="The one noise level, on a 0-255 scale.  [default: all]")
@hint_options
def main(**settings: Any) -> None:
    """Train to reconstruct MRI. Run the same command again to resume after an interruption."""
    train("mri", settings)


if __name__ == "__main__":
    main()
