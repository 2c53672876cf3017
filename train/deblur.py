"""python -m train.deblur"""

from typing import Any

import click

from train.common import grey_option, train, training_command


@training_command("deblur")
@click.option("--kernel", help="The one blur, as a file or a description.  [default: all kinds]")
@click.option("--sigma", type=float, help="The one noise level, on a 0-255 scale.  [default: all]")
@click.option(
    "--open-share",
    type=click.FloatRange(0, 1, min_open=True),
    help="The share of patches' axes with open borders.  [default: all wrap around]",
)
@grey_option
def main(**settings: Any) -> None:
    """Train to deblur. Run the same command again to resume after an interruption."""
    train("deblur", settings)


if __name__ == "__main__":
    main()
