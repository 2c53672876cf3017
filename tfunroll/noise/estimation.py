"""Measuring the noise of pictures, from those pictures alone."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Literal, get_args

import keras
import numpy as np
import tensorflow as tf

from tfunroll.errors import InputError
from tfunroll.layers.levels import BAND_SHARES, BANDS, BLOCK
from tfunroll.models.card import estimator_folder, read_card
from tfunroll.models.folder import MODEL_FILE
from tfunroll.models.graphs import any_size, subgraph
from tfunroll.noise.bands import FAINTEST_BAND
from tfunroll.noise.clipping import clipping_bounds
from tfunroll.noise.description import Noise, described
from tfunroll.noise.estimator import TASK, NoiseEstimator
from tfunroll.noise.profile import Profile
from tfunroll.noise.survey import cut_blocks, survey
from tfunroll.types import Array, Tensor

Kind = Literal["auto", "white", "poisson", "correlated"]

BLOCKS = 1200
"""More add time, and nothing to the accuracy."""
UNRELATED = 0.35
"""Channels are restored apart from this chance of being unrelated: a ghost is the worse fault."""

_cut_blocks = any_size(cut_blocks)


def estimate_noise(plane: Array, kind: Kind = "auto") -> Noise:
    """The noise of a grey or RGB (height, width, channels) plane. A `kind` constrains the model."""
    plane = np.asarray(plane, np.float32)
    if plane.ndim != 3 or plane.shape[-1] not in (1, 3) or not np.isfinite(plane).all():
        raise InputError(f"expected a finite (height, width, 1 or 3) array, not {plane.shape}")
    return noise_of(sample(plane), range(plane.shape[-1]), kind)


def check_kind(kind: object) -> None:
    if kind not in get_args(Kind):
        raise InputError(f"noise must be one of {', '.join(get_args(Kind))}, not {kind!r}")


def sample(plane: Tensor, valid: Tensor = None, count: int = BLOCKS) -> Tensor:
    """Blocks of a plane, without those that are mostly not `valid`."""
    blocks = _cut_blocks(plane, count)
    if valid is None:
        return blocks
    shares = tf.reduce_mean(tf.cast(_cut_blocks(valid, count), "float32"), (1, 2, 3))
    return tf.boolean_mask(blocks, shares >= 0.8 * tf.reduce_max(shares))


def noise_of(blocks: Tensor, channels: range, kind: Kind = "auto") -> Noise:
    """The one noise of blocks that were sampled from one plane or several."""
    check_kind(kind)
    flat = np.asarray([kind in ("white", "correlated"), kind in ("white", "poisson")], np.float32)
    profile = profiler(blocks.shape[-1])(blocks, *flat)
    return described(tf.nest.map_structure(lambda field: field.numpy(), profile), channels)


def load_estimator(folder: Path) -> NoiseEstimator:
    read_card(folder).check_task(TASK)
    return keras.saving.load_model(folder / MODEL_FILE, compile=False, safe_mode=True)


@functools.cache
def shipped_estimator() -> NoiseEstimator:
    return load_estimator(estimator_folder())


@functools.cache
def profiler(channels: int) -> Callable[[Tensor, Tensor, Tensor], Profile]:
    """`_profile` as a graph: its many small operations would take longer than a small picture."""
    specs = tf.TensorSpec((None, BLOCK, BLOCK, channels)), tf.TensorSpec(()), tf.TensorSpec(())
    with tf.init_scope():
        graph = subgraph(functools.partial(_profile, shipped_estimator())).get_concrete_function(
            *specs
        )
    return lambda *inputs: graph(*map(tf.convert_to_tensor, inputs))


def _profile(
    estimator: NoiseEstimator, blocks: Tensor, flat_curve: Tensor, flat_spectrum: Tensor
) -> Profile:
    """The last two are 1 where the user has said so, and otherwise 0."""
    seen, darkest, span = survey(blocks)
    inputs = tf.nest.map_structure(
        lambda x: x[None], seen._asdict() | {"count": tf.shape(blocks)[0]}
    )
    spectrum, curve, _, said = tf.nest.map_structure(lambda x: x[0], estimator(inputs))
    said = said._replace(**{name: tf.sigmoid(getattr(said, name)) for name in said._fields[:5]})
    white = tf.maximum(said.white, flat_curve * flat_spectrum)
    said = said._replace(white=white, compression=said.compression * (1 - flat_spectrum))
    low, high = clipping_bounds(blocks)

    spectrum = tf.exp(tf.reshape(spectrum, (-1, BANDS, BANDS)))
    power = tf.reduce_mean(tf.reduce_sum(spectrum * BAND_SHARES, axis=(1, 2)))
    # The surer it is that the noise is white, the less of the fit's small wobble is kept.
    spectrum = (spectrum / power + FAINTEST_BAND) ** (1 - tf.maximum(white, flat_spectrum))
    unclipped = tf.cast(tf.math.is_inf(low) & tf.math.is_inf(high), tf.float32)
    curve **= 1 - tf.maximum(white * unclipped, flat_curve)
    clipped_away = tf.exp(white * said.unclipped / 10)
    varies = tf.cast(tf.reduce_max(blocks) > tf.reduce_min(blocks), tf.float32)
    # To take detail for noise does harm, and to leave faint noise does none.
    doubt = tf.exp(said.doubt)
    caution = tf.exp(-1.1 * tf.nn.relu(doubt - 0.1) - 1.2 * tf.nn.relu(doubt - 0.3))
    sigma = varies * caution * span * tf.sqrt(power * clipped_away)
    spectrum /= clipped_away ** ((1 - unclipped) * (1 - flat_curve))
    return Profile(sigma, darkest, span, curve, spectrum, low, high, said)
