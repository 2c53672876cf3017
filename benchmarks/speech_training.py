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
from tfunroll.models.speech import SpeechDecoder

RUNS: dict[str, list[dict[str, Any]]] = {
    "paper": [{"preset": "paper", "steps": 100}],
    "whitening": [{"decoder": "dad", "start": "whitening", "steps": 100}],
    "gabor": [{"decoder": "dad", "start": "gabor", "steps": 100}],
    # A trained dictionary prefers a lower threshold than the DCT that it starts from.
    "ista": [{"decoder": "ista", "threshold": 2.0**-power, "steps": 200} for power in (7, 8, 9)],
}
"""Each method's candidates, of which the one that validates best is scored."""


def trained(data: Path, ratio: float, longer: int, options: dict[str, Any]) -> SpeechDecoder:
    options = options | {"ratio": ratio, "sigma": SIGMA, "steps": longer * options["steps"]}
    with tempfile.TemporaryDirectory() as out:
        return tfunroll.fit(data / "speech/train", task="speech", out=out, verbose=False, **options)


def validation_snr(model: SpeechDecoder) -> float:
    assert model.card
    return model.card.scores["validation"]["snr"]


@click.command()
@data_argument
@click.option("--run", "runs", type=click.Choice(list(RUNS)), multiple=True, default=list(RUNS))
@click.option("--ratio", "ratios", type=float, multiple=True, default=(0.4, 0.6))
@click.option("--longer", default=1, show_default=True, help="Multiply the steps by this.")
def main(data: Path, runs: list[str], ratios: list[float], longer: int) -> None:
    """N/n is 10. The runs are far shorter than the paper's 50 epochs."""
    # The paper's recipe shortens its test recordings, so scoring is done here, on the same frames.
    frames = read_frames(list_recordings(data / "speech/test"), rate=8000, length=800).samples
    for ratio in ratios:
        for name in runs:
            models = (trained(data, ratio, longer, options) for options in RUNS[name])
            model = max(models, key=validation_snr)
            scores = score(model.recover, frames, model.matrix.numpy(), SIGMA)
            click.echo(
                f"{ratio:.0%} {name:10} threshold {model.architecture.threshold:.2g}, validation "
                f"{validation_snr(model):.2f} dB, test {scores['snr']:.2f} dB, "
                f"MSE {scores['mse']:.3g}"
            )


if __name__ == "__main__":
    main()
