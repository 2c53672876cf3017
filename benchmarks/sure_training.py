"""Training on one fixed noisy copy of each image, against training on the clean images."""

import tempfile
from pathlib import Path

import click

import tfunroll
from benchmarks.common import data_argument, model_psnr, planes
from tfunroll.evaluation.denoising import noisy_copies
from tfunroll.planes import to_grey


@click.command()
@data_argument
@click.option("--steps", default=1500, show_default=True)
def main(data: Path, steps: int) -> None:
    """Both train on bsds400 in grey at σ = 25, and are tested on BSD68."""
    clean = [to_grey(plane).round().astype("uint8") for plane in planes(data, "bsds400")]
    noisy = [copy for _, copy in noisy_copies(clean, 25, seed=1)]
    test = planes(data, "bsd68")
    for loss, images in (("mse", clean), ("sure", noisy)):
        with tempfile.TemporaryDirectory() as out:
            model = tfunroll.fit(images, loss=loss, sigma=25, steps=steps, out=out, verbose=False)
        assert model.card
        score = model_psnr(model, test)
        click.echo(f"{loss}: {score:.2f} dB in {model.card.training['minutes']} minutes")


if __name__ == "__main__":
    main()
