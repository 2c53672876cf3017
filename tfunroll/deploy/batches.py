"""What all image signatures share: checking a batch, and restoring each of its members."""

from collections.abc import Callable

import tensorflow as tf

from tfunroll.types import Tensor

Signatures = dict[str, tf.types.experimental.PolymorphicFunction]

SIGMA = tf.TensorSpec((None,), name="sigma")


def each_request(
    restore: Callable[..., Tensor],
    checks: dict[str, Tensor],
    measurement: Tensor,
    sigma: Tensor,
    *others: Tensor,
) -> dict[str, Tensor]:
    """Restore a batch, or fail with the message of a check that does not hold."""
    checks = checks | {
        "sigma must be finite": tf.math.is_finite(sigma),
        "sigma needs one value per image": tf.size(sigma) == tf.shape(measurement)[0],
    }
    asserts = [tf.debugging.Assert(tf.reduce_all(holds), [why]) for why, holds in checks.items()]
    with tf.control_dependencies(asserts):
        batch = [tf.identity(each) for each in (measurement, sigma, *others)]
    restored = tf.map_fn(
        lambda arguments: restore(*arguments),
        batch,
        fn_output_signature=tf.TensorSpec((None, None, None)),
        infer_shape=False,
    )
    return {"image": restored}
