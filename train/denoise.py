"""python -m train.denoise"""

from typing import Any

import click

import tfunroll
from tfunroll.cli.conventions import Command


@click.command(cls=Command)
@click.option("--data", metavar="DIR", help="Training images.  [default: built-in photographs]")
@click.option("--val", metavar="DIR", help="Validation images.  [default: held out from --data]")
@click.option("--out", metavar="DIR", help="The model folder.  [default: runs/denoise]")
@click.option("--terms", help="The data's source and licence, for the model's card.")
@click.option("--minutes", type=float, help="Fit the schedule to this time.  [default: 5]")
@click.option("--steps", type=int, help="Train for this many steps, reproducibly.")
@click.option("--preset", type=click.Choice(["fast", "paper"]), default="fast", show_default=True)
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
    "With sure, the data's own noise in its units [default: estimated].",
)
@click.option("--samples", type=int, help="Train on this many fixed patches, unaugmented.")
@click.option("--init", metavar="MODEL", help="Fine-tune a shipped model or a model folder.")
@click.option("--seed", type=int, default=0, show_default=True)
@click.option("--sharing", type=click.Choice(["shared", "changing"]), help="Weights per iteration.")
@click.option("--iterations", type=int, help="Unrolled iterations.")
@click.option("--width", type=int, help="Channels of the proximal block.")
@click.option("--blocks", type=int, help="Residual blocks in the middle of the proximal block.")
@click.option("--grey", is_flag=True, help="Spend all of the training on grey images.")
@click.option("--batch-size", type=int)
@click.option("--patch-size", type=int)
@click.option("--learning-rate", type=float)
def main(**options: Any) -> None:
    """Train a denoiser. Run the same command again to resume after an interruption."""
    model = tfunroll.fit(**options)
    assert model.card and model.folder

    from tfunroll.deploy.export import latest_version
    from tfunroll.training.report import PICTURE_FILE

    click.echo(_summary(model.card.scores))
    click.echo(f"Model        {model.folder}")
    click.echo(f"Picture      {model.folder / PICTURE_FILE}")
    click.echo(f"TensorBoard  tensorboard --logdir {model.folder / 'logs'}")
    click.echo(f"SavedModel   {model.folder / str(latest_version(model.folder))}")


def _summary(scores: dict[str, Any]) -> str:
    held_out = scores["validation"]
    heading = f"On {held_out['images']} held-out images"
    if "psnr" not in held_out:
        if held_out["sure_gain"] is None:
            return "Validated by SURE, which gives a figure only with --sigma and unclipped noise"
        return f"{heading}, the gain by SURE is {_decibels(held_out['sure_gain'])}"
    return (
        f"{heading} at σ = {held_out['sigma']:g}: PSNR {_decibels(held_out['psnr'])}, up from "
        f"{_decibels(held_out['input_psnr'])}; SURE estimates {_decibels(held_out['sure_psnr'])}"
    )


def _decibels(value: float | None) -> str:
    return "not measurable" if value is None else f"{value:.2f} dB"


if __name__ == "__main__":
    main()
