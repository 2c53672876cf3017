"""The shipped speech decoders beside the classical ones: SNR, and the time to decode."""

import os
import time
from functools import partial
from pathlib import Path

import click
import numpy as np

import tfunroll
from benchmarks.common import data_argument
from tfunroll.evaluation.speech import Decode, score
from tfunroll.evaluation.speech_baselines import Lmmse, WeightedGabor
from tfunroll.layers.precision import forced_precision
from tfunroll.task import task_named
from tfunroll.training.speech.corpus import SpeechCorpus
from tfunroll.types import Array

SIGMA = task_named("speech").protocol["sigma"]


def measure(decode: Decode, frames: Array, matrix: Array, repeats: int) -> tuple[float, ...]:
    """The SNR and the least seconds and CPU seconds, after a call that loads and traces."""
    seconds = []

    def timed(measurements: Array) -> Array:
        start = np.array([time.perf_counter(), time.process_time()])
        decoded = decode(measurements)
        seconds.append(np.array([time.perf_counter(), time.process_time()]) - start)
        return decoded

    decode(frames[:8] @ matrix.T)
    runs = []
    for _ in range(repeats):
        seconds.clear()
        snr = score(timed, frames, matrix, SIGMA)["snr"]
        runs.append(np.sum(seconds, axis=0))
    return snr, *np.min(runs, axis=0)


def in_context(recover: Decode, measurements: Array) -> Array:
    """As one recording, which is how `speech recover` decodes."""
    return recover(measurements[None])[0]


@click.command()
@data_argument
@click.option("--repeats", default=2, show_default=True)
def main(data: Path, repeats: int) -> None:
    """Independent frames of speech/test, with each model's matrix for every method."""
    corpus = SpeechCorpus.read(data / "speech", None, None, rate=8000, length=800)
    assert corpus.test
    frames, autocovariance = corpus.test.samples, corpus.autocovariance
    click.echo(f"{len(frames)} frames, σ = {SIGMA:g}")
    for name in ("speech-40", "speech-60"):
        decoder = tfunroll.load_model(name)
        with forced_precision("float32"):
            portable = tfunroll.load_model(name)
        matrix, threads = decoder.matrix.numpy(), os.cpu_count() or 1
        methods: dict[str, Decode] = {
            "LMMSE": Lmmse(matrix, autocovariance, SIGMA),
            **{
                f"weighted Gabor-l1, {iterations} iterations": partial(
                    WeightedGabor(matrix, autocovariance, iterations), threads=threads
                )
                for iterations in (100, 30)
            },
            **{f"{name}, {x} layers": partial(decoder.recover, layers=x) for x in (2, 3, 4)},
            name: decoder.recover,
            f"{name} in float32": portable.recover,
            f"{name} with context": partial(in_context, decoder.recover),
        }
        for method, decode in methods.items():
            snr, seconds, cpu = measure(decode, frames, matrix, repeats)
            click.echo(f"{name[-2:]}%  {method:36}{snr:6.2f} dB {seconds:6.2f} s {cpu:6.2f} CPU s")


if __name__ == "__main__":
    main()
