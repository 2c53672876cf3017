"""Adapting to one microscope from its noisy frames alone, beside Noise2Void from CAREamics."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np

import tfunroll
from benchmarks.common import data_argument, read_folder
from benchmarks.real_noise import pairs
from tfunroll.evaluation.trials import PEAK, psnr
from tfunroll.layers.precision import hidden_policy
from tfunroll.types import Array

Denoise = Callable[[Array], Array]


def shipped(*_: object) -> Denoise:
    return lambda noisy: tfunroll.denoise(noisy, dtype=np.float32).image


def sure(frames: Path, minutes: float, out: str) -> Denoise:
    model = tfunroll.fit(frames, init="denoise", loss="sure", minutes=minutes, out=out)
    return lambda noisy: tfunroll.denoise(noisy, model=model, dtype=np.float32).image


def n2v(frames: Path, minutes: float, out: str) -> Denoise:
    """Its default network, in bfloat16 where that is native."""
    from careamics import CAREamist
    from careamics.config import create_advanced_n2v_config

    precision = "32-true" if hidden_policy() == "float32" else "bf16-mixed"
    limits = {"max_time": {"minutes": minutes}, "precision": precision}
    configuration = create_advanced_n2v_config(
        "n2v", "array", "SYX", (64, 64), 16, num_epochs=10_000, num_workers=0, trainer_params=limits
    )
    peer = CAREamist(configuration, work_dir=out, enable_progress_bar=False)
    peer.train(train_data=np.asarray(read_folder(frames), np.float32)[..., 0])

    def denoise(noisy: Array) -> Array:
        predictions, _ = peer.predict(np.asarray(noisy, np.float32)[None, ..., 0])
        return np.reshape(predictions[0], noisy.shape)

    return denoise


METHODS: dict[str, Callable[[Path, float, str], Denoise]] = {
    "shipped": shipped,
    "sure": sure,
    "n2v": n2v,
}


@click.command()
@data_argument
@click.argument("methods", nargs=-1, type=click.Choice(list(METHODS)))
@click.option("--minutes", default=10.0, show_default=True)
def main(data: Path, methods: tuple[str, ...], minutes: float) -> None:
    """Run the named methods, or all of them. They train on w2s/train, and are scored on w2s/val."""
    folder = data / "microscopy/w2s"
    for name in methods or METHODS:
        with tempfile.TemporaryDirectory() as out:
            denoise = METHODS[name](folder / "train/noisy", minutes, out)
            scores = [psnr(denoise(noisy), clean, PEAK) for noisy, clean in pairs(folder / "val")]
        click.echo(f"{name}: {np.mean(scores):.3f} dB")


if __name__ == "__main__":
    main()
