"""tfunroll speech measure, tfunroll speech recover"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

import tfunroll
from tfunroll.cli.conventions import Command, options
from tfunroll.cli.restoring import PATH, chosen_model, server_option
from tfunroll.errors import InputError

if TYPE_CHECKING:
    from tfunroll.io.measurements import Header


@click.group()
def speech() -> None:
    """Take compressed measurements of speech, and recover the speech from them."""


def _file_command(function: Callable[..., None]) -> click.Command:
    shared = options(
        click.argument("source", metavar="INPUT", type=PATH),
        click.option("-o", "--output", required=True, type=PATH),
        click.option("--overwrite", is_flag=True, help="Replace the output if it exists."),
        click.option("--json", "as_json", is_flag=True, help="Print one line of JSON."),
    )
    return speech.command(cls=Command)(shared(function))


@_file_command
@click.option("--model", default="speech-40", show_default=True, help="Whose matrix to use.")
def measure(source: Path, output: Path, model: str, overwrite: bool, as_json: bool) -> None:
    """Write the measurements of an audio file, as a .npz file."""
    from tfunroll.io.audio import AudioFile

    _check(source, output, overwrite)
    audio = AudioFile(source)
    decoder = tfunroll.load_model(chosen_model("speech", model, None))

    from tfunroll.restore.speech import measure_file

    _report(source, output, model, measure_file(audio, output, decoder), as_json)


@_file_command
@click.option("--model", help="The decoder.  [default: the shipped one for the file's matrix]")
@server_option
def recover(
    source: Path,
    output: Path,
    model: str | None,
    server: str | None,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Write the audio behind a file of measurements, as .wav or .flac."""
    from tfunroll.io.audio import check_writable
    from tfunroll.io.measurements import MeasurementFile

    measurements = MeasurementFile(source)
    model = model or _shipped_for(measurements.header)
    _check(source, output, overwrite)
    check_writable(output, measurements.header)
    chosen = chosen_model("speech", model, server)
    decoder = chosen if server else tfunroll.load_model(chosen)

    from tfunroll.restore.speech import recover_file

    recover_file(measurements, output, decoder)
    _report(source, output, model, measurements.header, as_json)


def evaluate_speech(model: str, data: str, sigma: float, seed: int, as_json: bool) -> None:
    """`tfunroll evaluate`, for a speech model."""
    from tfunroll.evaluation.speech import score
    from tfunroll.io.frames import read_frames
    from tfunroll.io.recordings import list_recordings

    sources = list_recordings(data)
    decoder = tfunroll.load_model(model)
    frames = read_frames(sources, decoder.architecture.rate, decoder.architecture.frame_length)
    scores = score(decoder.recover, frames.samples, decoder.matrix.numpy(), sigma, seed)
    summary = "{frames} frames, σ = {sigma:.3g}\n  SNR dB  {snr:.3f}\n  MSE     {mse:.4g}"
    click.echo(json.dumps(scores) if as_json else summary.format(**scores))


def _check(source: Path, output: Path, overwrite: bool) -> None:
    """Before TensorFlow takes seconds to start."""
    from tfunroll.cli.files import plan

    for path in filter(Path.is_dir, (source, output)):
        raise InputError(f"{path} is a folder; name a file")
    plan(source, str(output), None, overwrite, [])


def _shipped_for(header: "Header") -> str:
    from tfunroll.models.card import read_card, shipped_folders

    for name, folder in shipped_folders().items():
        if read_card(folder).data.get("matrix") == header.matrix:
            return name
    raise InputError(f"no shipped model has the matrix {header.matrix}; name yours with --model")


def _report(source: Path, output: Path, model: str, header: "Header", as_json: bool) -> None:
    band = header.model_rate / 2 if header.rate > header.model_rate else None
    if as_json:
        files = {"input": str(source), "output": str(output), "model": model}
        click.echo(json.dumps(files | vars(header) | {"band_limit": band}))
        return
    rows, columns = header.matrix_shape
    channels = "mono" if header.channels == 1 else f"{header.channels} channels"
    click.echo(
        f"{output}: {header.length / header.rate:.2f} s, {channels}, {header.rate} Hz; "
        f"{rows} measurements per {columns} samples at {header.model_rate} Hz"
    )
    if band:
        click.echo(f"  The model's rate limits the band to {band:g} Hz; what was above it is lost.")
