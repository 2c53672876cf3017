"""What one minute of training reaches, and its peak memory."""

import tempfile
from pathlib import Path

import click

import tfunroll
from benchmarks.common import data_argument, model_psnr, planes, run_python


@click.command(context_settings={"ignore_unknown_options": True})
@data_argument
@click.argument("options", nargs=-1, type=click.UNPROCESSED)
def main(data: Path, options: tuple[str, ...]) -> None:
    """Train on bsds400 with further OPTIONS of train.denoise, and test on BSD68 at σ = 25."""
    with tempfile.TemporaryDirectory() as out:
        folders = ("--data", data / "images/bsds400", "--val", data / "images/bsds_val")
        seconds, gigabytes = run_python(
            "-m", "train.denoise", *folders, "--out", out, "--minutes", 1, *options
        )
        model = tfunroll.load_model(out)
    assert model.card
    score = model_psnr(model, planes(data, "bsd68"))
    click.echo(
        f"{score:.2f} dB after {model.card.training['steps']} steps; "
        f"the whole command took {seconds:.0f} s and {gigabytes:.2f} GB"
    )


if __name__ == "__main__":
    main()
