"""Measuring and recovering audio files, in constant memory."""

import os
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.audio import AudioFile, resampled, write_audio
from tfunroll.io.blocks import BLOCK_FRAMES, frames_of, windows
from tfunroll.io.matrices import matrix_id
from tfunroll.io.measurements import Header, MeasurementFile, write_measurements
from tfunroll.models.served import Served
from tfunroll.models.speech import CONTEXT, SpeechDecoder
from tfunroll.restore.runner import local, run
from tfunroll.types import Array


def measure_file(
    audio: AudioFile, output: str | os.PathLike[str], decoder: SpeechDecoder
) -> Header:
    """Write the measurements of each channel, at the decoder's rate."""
    design, matrix = decoder.architecture, matrix_id(decoder.matrix.numpy())
    blocks = frames_of(audio.blocks(design.rate), design.frame_length)
    return write_measurements(
        output,
        (decoder.measure(frames.swapaxes(1, 2)) for frames in blocks),
        lambda: Header(**vars(audio.shape), model_rate=design.rate, matrix=matrix),
    )


def speech_identity(decoder: SpeechDecoder) -> str:
    return f"{matrix_id(decoder.matrix.numpy())} at {decoder.architecture.rate} Hz"


def recover_file(
    measurements: MeasurementFile,
    output: str | os.PathLike[str],
    decoder: SpeechDecoder | Served,
    layers: int | None = None,
) -> None:
    """Write audio with the original's rate, length and channels. `layers` stops early."""
    if layers is not None and isinstance(decoder, Served):
        raise InputError("a served model always runs all of its layers")
    header = measurements.header
    matrix = f"{header.matrix} at {header.model_rate} Hz"
    if (own := local(decoder)) and speech_identity(own) != matrix:
        raise InputError(
            f"{measurements.path} was measured with the matrix {matrix}, but the model has "
            f"{speech_identity(own)}"
        )

    def graph(own: SpeechDecoder) -> Callable[[Array, bytes], Array]:
        return lambda channel, _: own.recover(channel[None], layers)[0]

    def recover(channels: Array) -> Array:
        ask = partial(run, decoder, graph, ["frames"])
        return np.concatenate([ask(measurements=x, matrix=matrix.encode()) for x in channels])

    blocks = resampled(_recovered(measurements, recover), header.model_rate, header.rate)
    write_audio(output, blocks, header)


def _recovered(measurements: MeasurementFile, recover: Callable[[Array], Array]) -> Iterator[Array]:
    for window, lead, size in windows(measurements.blocks(), BLOCK_FRAMES, CONTEXT):
        frames = recover(window.swapaxes(0, 1))[:, lead : lead + size]
        yield np.reshape(frames, (len(frames), -1)).T
