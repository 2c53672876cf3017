"""Training the noise estimator on simulated pictures, whose noise is known."""

import functools
import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops
from tqdm import trange

from tfunroll.io.sources import list_sources, read_planes, short_name
from tfunroll.layers.levels import BAND_SHARES, BANDS
from tfunroll.models.card import Card, read_card
from tfunroll.models.folder import save_model
from tfunroll.noise.bands import band_powers, opponent
from tfunroll.noise.defects import spikes
from tfunroll.noise.estimation import load_estimator
from tfunroll.noise.estimator import TASK, TRAINING_BLOCKS, NoiseEstimator, Reading
from tfunroll.noise.survey import Survey, brightness_of, cut_blocks, knot_weights, ramps, survey
from tfunroll.planes import to_255
from tfunroll.simulate.pictures import Simulated, random_picture
from tfunroll.training.record import processors
from tfunroll.training.run_folder import check_unfinished
from tfunroll.types import Array, Example, Tensor

BATCH = {1: 20, 3: 12}
"""The pictures of a step, by their channels."""
SHOWN_BLOCKS = 112
Examples = dict[int, dict[str, Array]]

_CHANNEL_WEIGHTS = {1: np.asarray([1], np.float32), 3: np.asarray([0.6, 0.25, 0.25], np.float32)}
_BAND_WEIGHTS = np.sqrt(BAND_SHARES.reshape(-1, 1)) / np.sqrt(BAND_SHARES).sum()
_BY_BLOCK = (*Survey._fields, "local")


def fit_estimator(
    data: str,
    val: str,
    out: Path,
    terms: str,
    pictures: int,
    steps: int,
    init: Path | None = None,
    verbose: bool = True,
) -> NoiseEstimator:
    """Train on simulations from the photographs in `data`, and write a model folder."""
    check_unfinished(out)
    start, (photos, held_out) = time.monotonic(), map(read_photographs, (data, val))
    keras.utils.set_random_seed(0)
    estimator = NoiseEstimator() if init is None else load_estimator(init)
    # A run that goes on from another has new pictures.
    seed = 0 if init is None else read_card(init).training["steps"]
    examples = simulate(photos, pictures, seed, verbose), simulate(held_out, pictures // 30 + 1, 1)
    scores = train(estimator, *examples, steps, verbose)
    names = {"data": short_name(data), "val": short_name(val), "pictures": pictures, "steps": steps}
    names |= {"init": short_name(init)} if init else {}
    training = {
        "command": " ".join(["python -m train.noise", *(f"--{k} {x}" for k, x in names.items())]),
        "steps": steps,
        "minutes": round((time.monotonic() - start) / 60, 1),
        "hardware": f"{processors()}, float32",
    } | ({"init": read_card(init).training} if init else {})
    provenance = {"name": names["data"], "terms": terms, "images": len(photos)}
    out.mkdir(parents=True, exist_ok=True)
    save_model(estimator, Card(TASK, estimator.get_config(), training, provenance, scores), out)
    return estimator


def read_photographs(folder: str) -> list[Array]:
    return [np.asarray(to_255(read_planes(source)[0]), np.uint8) for source in list_sources(folder)]


def simulate(photos: Sequence[Array], count: int, seed: int, verbose: bool = False) -> Examples:
    """`count` surveys with their truths, from 8-bit photographs."""
    examples: Examples = {}
    for channels, share in BATCH.items():
        fields, size = {}, math.ceil(count * share / sum(BATCH.values()))
        for number in trange(size, desc="simulating", disable=None if verbose else True):
            rng = np.random.default_rng([seed, channels, number])
            picture = random_picture(photos[int(rng.integers(len(photos)))], channels, rng)
            for name, value in _example(picture).items():
                if name not in fields:
                    fields[name] = np.empty((size, *value.shape), value.dtype)
                fields[name][number] = value
        examples[channels] = fields
    return examples


def train(
    estimator: NoiseEstimator, examples: Examples, validation: Examples, steps: int, verbose: bool
) -> dict[str, float]:
    """The mean losses of the last tenth of the run, and on `validation`."""
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, steps - steps // 50, warmup_target=2e-3, warmup_steps=steps // 50
    )
    trainer = Objective(estimator)
    optimizer = keras.optimizers.Muon(rate, momentum=0.9, weight_decay=0.1, adam_weight_decay=None)
    trainer.compile(optimizer, loss=lambda _, losses: losses, jit_compile=True)
    history = trainer.fit(
        _batches(examples),
        epochs=10,
        shuffle=False,
        steps_per_epoch=math.ceil(steps / 10),
        validation_data=_batches(validation),
        validation_steps=math.ceil(len(validation[1]["count"]) / BATCH[1]),
        verbose=2 * verbose,
    )
    return {name: round(values[-1], 4) for name, values in history.history.items()}


class Objective(keras.Model):
    def __init__(self, estimator: NoiseEstimator) -> None:
        super().__init__()
        self.estimator = estimator

    def call(self, batches: Sequence[Example]) -> Tensor:
        return ops.concatenate([_loss(self.estimator(batch), batch) for batch in batches])


def _batches(examples: Examples) -> Iterator[tuple[Any, Array]]:
    """Each step sees other blocks of a picture, or the network would come to recognise it."""
    rng = np.random.default_rng(0)
    while True:
        batches = []
        for channels, fields in examples.items():
            chosen = rng.integers(len(fields["count"]), size=BATCH[channels])
            blocks = np.ix_(chosen, rng.permutation(TRAINING_BLOCKS)[:SHOWN_BLOCKS])
            batch = {name: x[blocks if name in _BY_BLOCK else chosen] for name, x in fields.items()}
            batches.append({name: np.asarray(values, np.float32) for name, values in batch.items()})
        yield tuple(batches), np.zeros(sum(BATCH.values()), np.float32)


def _loss(reading: Reading, truth: Example) -> Tensor:
    spectrum, said = ops.exp(ops.minimum(reading.spectrum, 8)), reading.verdicts
    true_local = ops.swapaxes(truth["local"], 1, 2)
    true_power = ops.mean(true_local, axis=-1, keepdims=True)
    # Noise far below the scene's own power in a band can be neither seen nor removed.
    floor = truth["floor"]
    loss = _mismatch(true_power * truth["spectrum"] + floor, spectrum + floor) @ _BAND_WEIGHTS
    power, floor = (x @ BAND_SHARES.reshape(-1, 1) for x in (spectrum, floor))
    floor = floor + 0.003 * true_power
    local = ops.einsum("bck,bnk->bcn", reading.curve, truth["brightness"])
    misfit = ops.mean(_mismatch(true_local + floor, power * local + floor), -1, keepdims=True)
    # Blocks blur the curve, which is therefore also held to each pixel's noise, and kept simple.
    at_knots = _mismatch(truth["curve"] + floor / 10, power * reading.curve + floor / 10)
    loss += misfit + 0.5 * ops.sum(truth["support"][:, None] * at_knots, axis=-1, keepdims=True)
    loss += 0.015 * ops.sum(_absolute(reading.bends), axis=-1, keepdims=True)
    loss = ops.sum(loss[..., 0] * _CHANNEL_WEIGHTS[loss.shape[1]], -1)

    true_power, power, floor = (ops.mean(x, axis=(1, 2)) for x in (true_power, power, floor))
    miss = ops.log((power + floor) / (true_power + floor))
    # Near the truth, the divergence alone would settle for a few percent.
    loss += 0.3 * ops.log1p(_absolute(miss) / 0.3)
    # Strong noise that is not there destroys a picture.
    loss += 8 * ops.sqrt(ops.relu(power - 2 * true_power) + 1e-5)
    loss += 0.15 * (ops.stop_gradient(_absolute(miss)) * ops.exp(-said.doubt) + said.doubt)
    for name in ("compression", "white", "unrelated", "hot", "dead"):
        label = truth[name]
        known = ops.cast(label >= 0, "float32")
        loss += 0.3 * known * ops.binary_crossentropy(label * known, getattr(said, name), True)
    unclipped = said.unclipped / 10 + ops.log(power + 1e-20) - ops.log(truth["variance"] + 1e-20)
    loss += 0.3 * truth["white"] * ops.log1p(_absolute(unclipped) / 0.3)
    misfit = ops.stop_gradient(ops.log(misfit[:, 0, 0] + 0.01))
    # Few pictures have a bias, and to overlook it is the worse fault.
    overlooked = truth["bias"] - said.bias
    loss += 0.3 * _absolute(overlooked) + 0.18 * overlooked
    return loss + 0.1 * _absolute(said.misfit - misfit)


def _mismatch(true: Tensor, said: Tensor) -> Tensor:
    """Itakura and Saito's divergence, which the mean minimises; linear for gross shortfalls."""
    excess = ops.log(true / said)
    near = ops.minimum(excess, 1.0)
    return ops.exp(near) * (1 + excess - near) - excess - 1


def _absolute(values: Tensor) -> Tensor:
    return ops.sqrt(ops.square(values) + 1e-4)


def _example(picture: Simulated) -> dict[str, Array]:
    capture = picture.capture
    planes = picture.stored, capture.noisy - capture.mean, capture.mean
    tensors = _inspector(picture.stored.shape[-1])(*map(np.float32, planes))
    seen, span, noise, mass, moments, *candidates = tf.nest.map_structure(np.asarray, tensors)
    count, channels = seen.powers.shape[:2]
    filled = np.arange(TRAINING_BLOCKS) % count
    scale = float(span) if span > 1e-6 else 1.0
    powers = band_powers(np.moveaxis(opponent(noise), -1, 1) / scale).reshape(count, channels, -1)
    powers = powers[filled]
    local = powers @ BAND_SHARES.ravel()
    scene = np.exp(np.quantile(seen.powers[..., : BANDS**2], 0.25, axis=0))
    noise_power = np.mean(np.square(capture.noisy - capture.mean)) + 1e-7
    bad = picture.stored != capture.noisy
    truths = {
        "count": count,
        "spectrum": powers.mean(axis=0) / (local.mean(axis=0)[:, None] + 1e-30),
        "local": local,
        "curve": moments / (mass + 1e-6) / scale**2,
        "support": mass / (mass + 100) / 8,
        "floor": 0.02 * scene + 0.003 * powers.mean() + (2e-9 if powers.mean() else 1e-7),
        "compression": capture.compression,
        "white": capture.white is not None,
        "variance": ((capture.white or 1) / scale) ** 2,
        "unrelated": picture.unrelated if channels == 3 else -1,
        "bias": np.log(np.mean(np.square(capture.truth - capture.mean)) / noise_power + 0.003),
    }
    for name, found in zip(("hot", "dead"), candidates, strict=True):
        truths[name] = bad[found].mean() if found.any() else -1
    fields = {
        name: np.asarray(values[filled], np.float16) for name, values in seen._asdict().items()
    }
    return fields | {name: np.asarray(value, np.float32) for name, value in truths.items()}


@functools.cache
def _inspector(channels: int) -> Any:
    @tf.function(input_signature=3 * [tf.TensorSpec((None, None, channels))], autograph=False)
    def inspect(stored: Tensor, noise: Tensor, mean: Tensor) -> tuple[Any, ...]:
        seen, darkest, span = survey(cut_blocks(stored, TRAINING_BLOCKS))
        brightness = ops.reshape(brightness_of(mean[None])[0, ::2, ::2], (-1, 1))
        weights = knot_weights(ramps((brightness - darkest) / span))
        powers = ops.square(opponent(ops.reshape(noise[::2, ::2], (-1, channels))))
        moments = tf.matmul(powers, weights, transpose_a=True)
        blocks, mass = cut_blocks(noise, TRAINING_BLOCKS), ops.sum(weights, axis=0)
        return seen, span, blocks, mass, moments, *spikes(stored)[:2]

    return inspect
