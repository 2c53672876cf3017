"""Measuring and recovering audio files, in constant memory."""

import os
from collections.abc import Iterator

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.audio import AudioFile, resampled, write_audio
from tfunroll.io.blocks import BLOCK_FRAMES, frames_of, windows
from tfunroll.io.matrices import matrix_id
from tfunroll.io.measurements import Header, MeasurementFile, write_measurements
from tfunroll.models.speech import CONTEXT, SpeechDecoder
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


def recover_file(
    measurements: MeasurementFile, output: str | os.PathLike[str], decoder: SpeechDecoder
) -> None:
    """Write audio with the original's rate, length and channels."""
    header = measurements.header
    ours = matrix_id(decoder.matrix.numpy()), decoder.architecture.rate
    if ours != (header.matrix, header.model_rate):
        raise InputError(
            f"{measurements.path} was measured with the matrix {header.matrix} at "
            f"{header.model_rate} Hz, but the model has {ours[0]} at {ours[1]} Hz"
        )
    blocks = resampled(_recovered(measurements, decoder), header.model_rate, header.rate)
    write_audio(output, blocks, header)


def _recovered(measurements: MeasurementFile, decoder: SpeechDecoder) -> Iterator[Array]:
    for window, lead, size in windows(measurements.blocks(), BLOCK_FRAMES, CONTEXT):
        frames = decoder.recover(window.swapaxes(0, 1))[:, lead : lead + size]
        yield np.reshape(frames, (len(frames), -1)).T
