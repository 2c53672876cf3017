"""What the signatures share: checking a batch inside the graph, and restoring each member."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfunroll.types import Tensor

Signatures = dict[str, tf.types.experimental.PolymorphicFunction]

SIGMA = tf.TensorSpec((None,), name="sigma")
PLANE = tf.TensorSpec((None, None, None))
MAX_REQUEST_VALUES = 1 << 27


def signature(function: Callable[..., dict[str, Tensor]], *inputs: tf.TensorSpec) -> Any:
    return tf.function(lambda *tensors: function(*tensors), inputs, autograph=False)


def each_request(
    restore: Callable[..., Any],
    outputs: Any,
    checks: dict[str, Tensor],
    measurement: Tensor,
    sigma: Tensor,
    *others: Tensor,
) -> Any:
    """Restore a batch, or fail with the message of a check that does not hold.

    `outputs` has a `TensorSpec` for each of the results of `restore`.
    """
    size, batch = tf.size(measurement, tf.int64), tf.shape(measurement)[0]
    checks = checks | {
        "the request is empty": size > 0,
        f"the request has over {MAX_REQUEST_VALUES:,} values": size <= MAX_REQUEST_VALUES,
        "sigma must be finite": tf.math.is_finite(sigma),
        "sigma needs one value per image": tf.size(sigma) == batch,
        "all inputs need the same batch size": [tf.shape(x)[0] == batch for x in (sigma, *others)],
    }
    return tf.map_fn(
        lambda arguments: restore(*arguments),
        checked(checks, measurement, sigma, *others),
        fn_output_signature=outputs,
        infer_shape=False,
        parallel_iterations=1,
    )


def checked(checks: dict[str, Tensor], *inputs: Tensor) -> list[Tensor]:
    """`inputs`, which fail with the message of the first check that does not hold everywhere."""
    holds = tf.stack([tf.reduce_all(each) for each in checks.values()])
    why = tf.gather(list(checks), tf.argmin(tf.cast(holds, tf.int32)))
    with tf.control_dependencies([tf.raw_ops.Assert(condition=tf.reduce_all(holds), data=[why])]):
        return [tf.identity(each) for each in inputs]
