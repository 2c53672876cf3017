"""What an exported speech decoder computes."""

import tensorflow as tf

from tfunroll.deploy.checks import checked
from tfunroll.models.speech import LARGEST, SpeechDecoder, continuations
from tfunroll.types import Tensor

MAX_FRAMES = 4096


def speech_signatures(
    decoder: SpeechDecoder,
) -> dict[str, tf.types.experimental.PolymorphicFunction]:
    """`decoder.recover`, of (batch, m) by default, and of (batch, frames, m) as `recordings`."""
    design, factors = decoder.architecture, decoder.factorise()
    rows = design.measurements

    def serve(measurements: Tensor) -> dict[str, Tensor]:
        size, width = tf.size(measurements, tf.int64), tf.shape(measurements)[-1]
        checks = {
            f"measurements must have {rows} values per frame": width == rows,
            "measurements is empty": size > 0,
            f"measurements has more than {MAX_FRAMES} frames": size <= MAX_FRAMES * rows,
            f"measurements has NaN, or values beyond {LARGEST:g}": tf.abs(measurements) < LARGEST,
        }
        (measurements,) = checked(checks, measurements)
        shape = tuple(tf.unstack(tf.shape(measurements))[:-1])
        frames = decoder.decode(tf.reshape(measurements, (-1, rows)), continuations(shape), factors)
        return {"frames": tf.reshape(frames, (*shape, design.frame_length))}

    return {
        name: tf.function(
            serve, [tf.TensorSpec([None] * rank, name="measurements")], autograph=False
        )
        for name, rank in {"serving_default": 2, "recordings": 3}.items()
    }
