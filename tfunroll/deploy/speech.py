"""What an exported speech decoder computes."""

import tensorflow as tf

from tfunroll.deploy.batches import Signatures, checked, signature
from tfunroll.models.speech import LARGEST, SpeechDecoder, continuations
from tfunroll.restore.speech import speech_identity
from tfunroll.types import Tensor

MAX_FRAMES = 4096


def speech_signatures(decoder: SpeechDecoder) -> Signatures:
    """`decoder.recover`, of (batch, m) by default, and of (batch, frames, m) as `recordings`."""
    design, factors = decoder.architecture, decoder.factorise()
    rows = design.measurements

    identity = speech_identity(decoder)

    def serve(measurements: Tensor, matrix: Tensor = None) -> dict[str, Tensor]:
        size, width = tf.size(measurements, tf.int64), tf.shape(measurements)[-1]
        checks = {
            f"measurements must have {rows} values per frame": width == rows,
            "measurements is empty": size > 0,
            f"measurements has more than {MAX_FRAMES} frames": size <= MAX_FRAMES * rows,
            f"measurements has NaN, or values beyond {LARGEST:g}": tf.abs(measurements) < LARGEST,
        }
        if matrix is not None:
            checks = {f"the model has another matrix: {identity}": matrix == identity} | checks
        (measurements,) = checked(checks, measurements)
        shape = tuple(tf.unstack(tf.shape(measurements))[:-1])
        frames = decoder.decode(tf.reshape(measurements, (-1, rows)), continuations(shape), factors)
        return {"frames": tf.reshape(frames, (*shape, design.frame_length))}

    frames, recordings = (tf.TensorSpec([None] * rank, name="measurements") for rank in (2, 3))
    return {
        "serving_default": signature(serve, frames),
        "recordings": signature(serve, recordings),
        "client": signature(serve, recordings, tf.TensorSpec((None,), tf.string, name="matrix")),
    }
