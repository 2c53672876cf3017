"""tfunroll speech measure, tfunroll speech recover"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import tfunroll
from tfunroll import strict_json
from tfunroll.cli.conventions import Command, options
from tfunroll.cli.restoring import PATH, chosen_model, server_option
from tfunroll.errors import InputError

if TYPE_CHECKING:
    from tfunroll.cli.files import Job, Plan
    from tfunroll.io.measurements import Header

layers_option = click.option(
    "--layers", type=click.IntRange(1), help="Stop a speech decoder early.  [default: all]"
)


@click.group()
def speech() -> None:
    """Take compressed measurements of speech, and recover the speech from them."""


def _file_command(function: Callable[..., None]) -> click.Command:
    shared = options(
        click.argument("source", metavar="INPUT", type=PATH),
        click.option("-o", "--output", required=True, metavar="PATH", help="A file or a folder."),
        click.option("--overwrite", is_flag=True, help="Replace outputs that exist."),
        click.option("--json", "as_json", is_flag=True, help="Print one line of JSON per file."),
    )
    return speech.command(cls=Command)(shared(function))


@_file_command
@click.option("--model", default="speech-40", show_default=True, help="Whose matrix to use.")
def measure(model: str, as_json: bool, **files: Any) -> None:
    """Write the measurements of an audio file as .npz, or those of a folder of them."""
    from tfunroll.cli.batch import work_through
    from tfunroll.io.audio import READ, AudioFile
    from tfunroll.io.measurements import SUFFIX

    decoder_of = _loader(server=None)

    def work(job: "Job") -> dict[str, Any]:
        audio, decoder = AudioFile(job.source), decoder_of(model)

        from tfunroll.restore.speech import measure_file

        return _record(model, measure_file(audio, job.output, decoder))

    chosen_model("speech", model, None)
    work_through(_plan(READ, "recordings", SUFFIX, **files), work, as_json, _describe)


@_file_command
@click.option("--model", help="The decoder.  [default: the shipped one for the file's matrix]")
@layers_option
@server_option
def recover(
    model: str | None, layers: int | None, server: str | None, as_json: bool, **files: Any
) -> None:
    """Write the audio behind a file of measurements as .wav or .flac, or a folder of them."""
    from tfunroll.cli.batch import work_through
    from tfunroll.io.audio import check_writable
    from tfunroll.io.measurements import SUFFIX, MeasurementFile

    decoder_of = _loader(server)

    def work(job: "Job") -> dict[str, Any]:
        measurements = MeasurementFile(job.source)
        check_writable(job.output, measurements.header)
        name = model or _shipped_for(measurements.header)
        decoder = decoder_of(name)

        from tfunroll.restore.speech import recover_file

        recover_file(measurements, job.output, decoder, layers)
        return _record(name, measurements.header)

    work_through(_plan((SUFFIX,), "measurements", ".wav", **files), work, as_json, _describe)


def evaluate_speech(
    model: str, data: str, seed: int, as_json: bool, sigma: float, layers: int | None = None
) -> None:
    """`tfunroll evaluate`, for a speech model."""
    from tfunroll.evaluation.speech import score
    from tfunroll.io.frames import read_frames
    from tfunroll.io.recordings import list_recordings

    sources = list_recordings(data)
    decoder = tfunroll.load_model(model)
    frames = read_frames(sources, decoder.architecture.rate, decoder.architecture.frame_length)
    recover = functools.partial(decoder.recover, layers=layers)
    scores = score(recover, frames.samples, decoder.matrix.numpy(), sigma, seed)
    summary = "{frames} frames, σ = {sigma:.3g}\n  SNR dB  {snr:.3f}\n  MSE     {mse:.4g}"
    click.echo(strict_json.dumps(scores) if as_json else summary.format(**scores))


def _plan(
    reads: tuple[str, ...], items: str, writes: str, source: Path, output: str, overwrite: bool
) -> "Plan":
    """`reads` and `writes` are the extensions of the files in folders."""
    from tfunroll.cli.files import Naming, plan
    from tfunroll.io.images import list_files

    naming = Naming(
        lambda folder: list_files(folder, reads, items),
        lambda names: [name.with_suffix(writes) for name in names],
    )
    return plan(source, output, None, overwrite, [], naming)


def _loader(server: str | None) -> Callable[[str], Any]:
    """Loads each model once, and not before a file needs it, since that takes seconds."""

    def load(model: str) -> Any:
        chosen = chosen_model("speech", model, server)
        return chosen if server else tfunroll.load_model(chosen)

    return functools.cache(load)


def _shipped_for(header: "Header") -> str:
    from tfunroll.models.card import read_card, shipped_folders

    for name, folder in shipped_folders().items():
        if read_card(folder).data.get("matrix") == header.matrix:
            return name
    raise InputError(f"no shipped model has the matrix {header.matrix}; name yours with --model")


def _record(model: str, header: "Header") -> dict[str, Any]:
    rows, columns = header.matrix_shape
    band = header.model_rate / 2 if header.rate > header.model_rate else None
    return vars(header) | {"model": model, "ratio": rows / columns, "band_limit": band}


def _describe(record: dict[str, Any]) -> str:
    channels = "mono" if record["channels"] == 1 else f"{record['channels']} channels"
    text = (
        f"{record['output']}: {record['length'] / record['rate']:.2f} s, {channels}, "
        f"{record['rate']} Hz, measured at {record['ratio']:.0%} of {record['model_rate']} Hz"
    )
    if band := record["band_limit"]:
        text += f"\n  The model's rate limits the band to {band:g} Hz; what was above it is lost."
    return text
