"""What is written down about a run: enough to resume it safely, and its model's card."""

import hashlib
import os
import platform
from dataclasses import asdict
from typing import Any

import numpy as np
import tensorflow as tf

from tfunroll.io.planes import short_name
from tfunroll.layers.precision import hidden_policy
from tfunroll.models.card import Card
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.training import examples
from tfunroll.training.corpus import Corpus
from tfunroll.training.loop import Loop
from tfunroll.training.objective import Objective
from tfunroll.training.patches import Patches, stateless_normal
from tfunroll.training.recipe import Recipe
from tfunroll.training.settings import Settings
from tfunroll.training.sure import Sure
from tfunroll.types import Array


def identity_of(
    settings: Settings, network: UnrolledNetwork, patches: Patches, crops: Array
) -> dict[str, Any]:
    """What must not change between an interrupted run and its resumption."""
    identity = asdict(network.architecture) | _shareable(patches.recipe) | asdict(settings.budget())
    identity |= {
        "task": settings.task,
        "loss": settings.loss,
        "seed": settings.seed,
        "grey": settings.grey,
        "init": settings.init and short_name(settings.init),
        "data": _describe(patches.corpus),
    }
    if settings.kernel or settings.operator is not None:
        # A kernel's file, or a user's code, can change under the same name.
        clean = tf.constant(crops, tf.float32)
        example = patches.objective.example(clean, stateless_normal(0, 0), validating=True)
        roughness = np.std(np.diff(np.ravel(example["measurement"])))
        identity["the measurements' roughness"] = f"{roughness:.4g}"
    return identity


def card_of(settings: Settings, loop: Loop, scores: dict[str, Any], parent: Card | None) -> Card:
    training = {
        "command": settings.command(),
        "recipe": _shareable(loop.recipe),
        "steps": loop.step,
        "minutes": round(float(loop.seconds) / 60, 1),
        "hardware": _hardware(loop.network),
    }
    return Card(
        settings.task,
        asdict(loop.network.architecture),
        training | ({"init": parent.training} if parent else {}),
        _provenance(settings, loop.patches.corpus, loop.patches.objective, parent),
        {"validation": scores},
    )


def _shareable(recipe: Recipe) -> dict[str, Any]:
    return asdict(recipe) | {"kernel": recipe.kernel and short_name(recipe.kernel)}


def _describe(corpus: Corpus) -> str:
    """Enough to notice that a run is being resumed on other data."""
    digest = hashlib.sha256()
    for plane in [*(planes[0] for planes in corpus.sample), *corpus.validation]:
        digest.update(str(plane.shape).encode() + plane[:8, :8].round().astype(int).tobytes())
    return f"{len(corpus)} images ({digest.hexdigest()[:8]})"


def _provenance(
    settings: Settings, corpus: Corpus, objective: Objective, parent: Card | None
) -> dict[str, Any]:
    """A fine-tuned model stays bound by the terms of what its parent was trained on."""
    data: dict[str, Any] = {"name": examples.NAME, "terms": examples.TERMS, "images": len(corpus)}
    if settings.data is not None:
        data |= {"name": short_name(settings.data), "terms": settings.terms or "not stated"}
    noisy_pictures = set(objective.seen if isinstance(objective, Sure) else ())
    if parent:
        data["pretrained_on"] = dict(parent.data)
        noisy_pictures.update(data["pretrained_on"].pop("noisy_pictures", ()))
    return data | ({"noisy_pictures": sorted(noisy_pictures)} if noisy_pictures else {})


def _hardware(network: UnrolledNetwork) -> str:
    gpus = len(tf.config.list_logical_devices("GPU"))
    processors = f"{gpus} GPUs" if gpus else f"{os.cpu_count()} {platform.machine()} CPU cores"
    precision = hidden_policy() if network.architecture.prox == "shrinkage" else "float32"
    return f"{processors}, {precision}"
