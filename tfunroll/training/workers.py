"""The devices and machines that train together."""

import functools
import os
from collections.abc import Sequence

import tensorflow as tf

from tfunroll.errors import InputError
from tfunroll.training.experiment import Experiment
from tfunroll.training.settings import Settings
from tfunroll.types import Tensor


@functools.cache
def default_strategy() -> tf.distribute.Strategy:
    """Mirror the network over the machines of TF_CONFIG, or else over the GPUs, if several."""
    gpus = tf.config.list_physical_devices("GPU")
    if gpus:
        tf.config.experimental.enable_op_determinism()
    if not os.environ.get("TF_CONFIG"):
        return tf.distribute.MirroredStrategy() if len(gpus) > 1 else tf.distribute.get_strategy()
    try:
        return tf.distribute.MultiWorkerMirroredStrategy()
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        RuntimeError,
        tf.errors.OpError,
    ) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot join the cluster of TF_CONFIG: {cause}") from error


def experiment_of(settings: Settings, strategy: tf.distribute.Strategy) -> Experiment:
    return settings.experiment(strategy.num_replicas_in_sync, strategy.scope)


def is_chief(strategy: tf.distribute.Strategy) -> bool:
    """Whether this process is the one that writes."""
    return bool(strategy.extended.should_checkpoint) if _several_workers(strategy) else True


def from_chief(strategy: tf.distribute.Strategy, values: Sequence[Tensor]) -> list[Tensor]:
    """The chief's `values`, on every worker. The others give values of the same shapes."""
    if not _several_workers(strategy):
        return list(values)

    def share(own: list[tf.Tensor]) -> list[tf.Tensor]:
        context = tf.distribute.get_replica_context()
        first = context.replica_id_in_sync_group == 0
        return [context.all_reduce("sum", tf.where(first, x, tf.zeros_like(x))) for x in own]

    run = tf.function(lambda own: strategy.run(share, (own,)), autograph=False)
    return list(strategy.experimental_local_results(run(list(map(tf.identity, values))))[0])


def shard(strategy: tf.distribute.Strategy, batches: tf.data.Dataset) -> tf.data.Dataset:
    """Each replica gets its own part of every batch, so their number does not change the result."""
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    # The tuner naps for up to a minute at a time, and closing an iterator would wait for it.
    options.autotune.enabled = False
    return strategy.experimental_distribute_dataset(batches.with_options(options))


def _several_workers(strategy: tf.distribute.Strategy) -> bool:
    return isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy)
