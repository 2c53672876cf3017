"""python -m train.denoise"""

from typing import Any

import click

from train.common import grey_option, train, training_command


@training_command("denoise")
@click.option(
    "--loss",
    type=click.Choice(["mse", "sure"]),
    default="mse",
    show_default=True,
    help="mse learns from clean images, sure from noisy ones.",
)
@click.option(
    "--sigma",
    type=float,
    help="With mse, the one noise level to add, on a 0-255 scale [default: all levels]. "
    "For noisy data, its own white noise in its units [default: estimated].",
)
@click.option("--clean", metavar="DIR", help="Clean counterparts of the noisy --data, by name.")
@click.option("--repeat", metavar="DIR", help="Second captures of the noisy --data, by name.")
@click.option(
    "--noise",
    type=click.Choice(["white", "real"]),
    help="What to add to clean images; real simulates cameras and microscopes.  "
    "[default: white, or what --init learned]",
)
@click.option(
    "--early-share",
    type=float,
    help="The share of the loss for the iterations before the last, so that they can be results.",
)
@grey_option
def main(**settings: Any) -> None:
    """Train a denoiser. Run the same command again to resume after an interruption."""
    train("denoise", settings)


if __name__ == "__main__":
    main()
