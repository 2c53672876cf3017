"""python -m train.upscale"""

from typing import Any

import click

from train.common import grey_option, train, training_command


@training_command("upscale")
@click.option("--factor", type=int, help="2, 3 or 4.  [default: all]")
@click.option("--downsampling", type=click.Choice(["bicubic", "box"]), help="[default: both]")
@click.option("--sigma", type=float, help="The one noise level, on a 0-255 scale.  [default: all]")
@grey_option
def main(**settings: Any) -> None:
    """Train to upscale. Run the same command again to resume after an interruption."""
    train("upscale", settings)


if __name__ == "__main__":
    main()
