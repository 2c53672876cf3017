"""python -m train.speech"""

from typing import Any

import click

from tfunroll.cli.conventions import Command
from train.common import run_options, train


@click.command(cls=Command)
@run_options("speech", "recordings", "a synthetic voice")
@click.option("--test", metavar="DIR", help="Recordings that are only scored, at the end.")
@click.option("--samples", type=int, help="Train on this many fixed frames.")
@click.option("--sigma", type=float, help="Noise on the measurements; full scale is 1.")
@click.option("--ratio", type=float, help="Measurements per sample.  [default: 0.4]")
@click.option("--matrix", metavar="FILE", help="Your own (m, n) matrix, as a .npy file.")
@click.option(
    "--decoder",
    type=click.Choice(["gabor", "dad", "ista"]),
    help="dad is U-ADMM-DAD.  [default: gabor, or dad with --preset paper]",
)
@click.option("--layers", type=int, help="Unrolled iterations.")
@click.option("--width", type=int, help="gabor: channels of the network.")
@click.option("--early-share", type=float, help="gabor: the loss's share on stopping at 3 layers.")
@click.option("--redundancy", type=int, help="dad: N/n of the analysis operator.  [default: 10]")
@click.option(
    "--start",
    type=click.Choice(["random", "whitening", "gabor"]),
    help="dad: the first analysis operator.  [default: gabor, or random with --preset paper]",
)
@click.option("--scale", type=float, help="dad: the mean eigenvalue of the first ΦᵀΦ.")
@click.option("--clip", is_flag=True, help="dad: clip to the largest training norm, as ADMM-DAD.")
@click.option("--threshold", type=float, help="dad, ista: the soft threshold.  [default: tuned]")
@click.option("--orthogonality", type=float, help="ista: the weight of ‖I − ΨᵀΨ‖ in the loss.")
def main(**settings: Any) -> None:
    """Train a decoder of compressed speech. Run the same command again to resume."""
    train("speech", settings, _summary)


def _summary(scores: dict[str, Any]) -> str:
    test = "Test" if scores["test_set"] == "test" else "Held out"
    return (
        f"Train        SNR {scores['train_snr']:.2f} dB, MSE {scores['train_mse']:.3g}\n"
        f"{test:13}SNR {scores['test_snr']:.2f} dB, MSE {scores['test_mse']:.3g}\n"
        f"Generalisation error {scores['generalisation_error']:.3g}"
    )


if __name__ == "__main__":
    main()
