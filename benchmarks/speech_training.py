"""U-ADMM-DAD and ISTA-net, trained briefly and scored on speech/test."""

import tempfile
from pathlib import Path
from typing import Any

import click

import tfunroll
from benchmarks.common import data_argument
from benchmarks.speech import SIGMA
from tfunroll.evaluation.speech import score
from tfunroll.io.frames import read_frames
from tfunroll.io.recordings import list_recordings

RUNS: dict[str, dict[str, Any]] = {
    "paper": {"preset": "paper"},
    "whitening": {"decoder": "dad", "start": "whitening"},
    "gabor": {"decoder": "dad", "start": "gabor"},
    "ista": {"decoder": "ista"},
}


@click.command()
@data_argument
@click.option("--run", "runs", type=click.Choice(list(RUNS)), multiple=True, default=list(RUNS))
@click.option("--ratio", "ratios", type=float, multiple=True, default=(0.4, 0.6))
@click.option("--steps", default=100, show_default=True, help="The paper's 50 epochs are 4,200.")
def main(data: Path, runs: list[str], ratios: list[float], steps: int) -> None:
    """N/n is 10. Thresholds are tuned on validation speakers, except in the paper's recipe."""
    # The paper's recipe shortens its test recordings, so all are scored again on the same frames.
    frames = read_frames(list_recordings(data / "speech/test"), rate=8000, length=800).samples
    for ratio in ratios:
        for name in runs:
            with tempfile.TemporaryDirectory() as out:
                options = RUNS[name] | {"ratio": ratio, "steps": steps, "sigma": SIGMA, "out": out}
                model = tfunroll.fit(data / "speech/train", task="speech", verbose=False, **options)
            scores = score(model.recover, frames, model.matrix.numpy(), SIGMA)
            click.echo(
                f"{ratio:.0%} {name:10} threshold {model.architecture.threshold:.2g}, "
                f"validation {model.card.scores['validation']['snr']:.2f} dB, "
                f"test {scores['snr']:.2f} dB, MSE {scores['mse']:.3g}"
            )


if __name__ == "__main__":
    main()
