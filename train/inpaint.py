"""python -m train.inpaint"""

from typing import Any

import click

from train.common import grey_option, train, training_command


@training_command("inpaint")
@click.option("--sigma", type=float, help="The one noise level, on a 0-255 scale.  [default: all]")
@grey_option
def main(**settings: Any) -> None:
    """Train to fill in gaps. Run the same command again to resume after an interruption."""
    train("inpaint", settings)


if __name__ == "__main__":
    main()
