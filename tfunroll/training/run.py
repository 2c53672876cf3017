"""A training run, from settings to a finished model folder."""

import hashlib
import logging
import os
import platform
from dataclasses import asdict
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfunroll.deploy.export import export
from tfunroll.io.planes import Collection, Source, list_sources, short_name
from tfunroll.layers.precision import hidden_policy
from tfunroll.models.card import Card
from tfunroll.models.folder import load_model, save_model
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.training import examples
from tfunroll.training.choice import choose_objective
from tfunroll.training.corpus import Corpus
from tfunroll.training.loop import Loop, default_strategy
from tfunroll.training.monitor import Monitor, validation_crops
from tfunroll.training.objective import Objective
from tfunroll.training.own_operator import check_operator
from tfunroll.training.patches import Patches, stateless_normal
from tfunroll.training.report import report
from tfunroll.training.run_folder import check_unfinished, claim, default_folder
from tfunroll.training.settings import Settings
from tfunroll.training.sure import Sure

log = logging.getLogger(__name__)


def fit(
    data: Collection | None = None,
    *,
    verbose: bool = True,
    strategy: tf.distribute.Strategy | None = None,
    **options: Any,
) -> UnrolledNetwork:
    """Train on a folder, a file or a list of images, and write a model folder.

    `options` are the fields of `Settings`, named as on the command line. `task` is "denoise",
    "deblur" or "upscale"; or else `operator` is a Φ of one's own that takes batches of patches.
    Called again after an interruption, it resumes. The model has its `card` and its `folder`.
    """
    if options.get("operator") is not None:
        options.setdefault("task", "reconstruct")
    settings = Settings(data, **options)
    folder = Path(settings.out or default_folder(settings.task))
    check_unfinished(folder)
    strategy = strategy or default_strategy()
    parent = None if settings.init is None else load_model(settings.init)
    recipe = settings.recipe(strategy.num_replicas_in_sync, parent and parent.card)
    budget = settings.budget()

    inherited = parent and settings.architecture_from(parent.architecture)
    colour = (inherited or settings.architecture(colour=True)).colour and not settings.grey
    objective = choose_objective(settings, recipe, colour)
    corpus = Corpus(*_sources(settings), objective.prepare)
    if settings.operator is not None:
        objective = choose_objective(settings, recipe, corpus.has_colour)
    patches = Patches(corpus, objective, recipe, settings.seed)
    if settings.operator is None:
        crops = validation_crops(corpus.validation, multiple=objective.side_multiple)
    else:
        check_operator(settings.operator, patches)
        crops = validation_crops(corpus.validation, patches.side, multiple=patches.side)
    keras.utils.set_random_seed(settings.seed)
    with strategy.scope():
        network = UnrolledNetwork(inherited or settings.architecture(corpus.has_colour))
    if parent:
        network.inherit(parent)

    identity = asdict(network.architecture) | asdict(recipe) | asdict(budget)
    identity |= {
        "kernel": recipe.kernel and short_name(recipe.kernel),
        "task": settings.task,
        "loss": settings.loss,
        "seed": settings.seed,
        "grey": settings.grey,
        "init": settings.init and short_name(settings.init),
        "data": _describe(corpus),
    }
    if recipe.kernel or settings.operator is not None:
        # A kernel's file, or a user's code, can change under the same name.
        example = objective.example(tf.constant(crops, tf.float32), stateless_normal(0, 0), True)
        identity["measurement's detail"] = (
            f"{np.std(np.diff(np.ravel(example['measurement']))):.4g}"
        )
    with claim(folder, identity) as checkpoints:
        monitor = Monitor(network, objective, crops, folder / "logs")
        loop = Loop(network, patches, monitor, checkpoints, strategy)
        if loop.step:
            log.warning("resuming %s from step %d", folder, loop.step)
        loop.run(budget, verbose)
        monitor.close()

        scores = report(network, settings.task, patches, monitor, folder)
        training: dict[str, Any] = {
            "command": settings.command(),
            "recipe": {name: identity[name] for name in asdict(recipe)},
            "steps": loop.step,
            "minutes": round(float(loop.seconds) / 60, 1),
            "hardware": _hardware(network),
        }
        if parent and parent.card:
            training["init"] = parent.card.training
        provenance = _provenance(settings, corpus, objective, parent and parent.card)
        card = Card(
            settings.task,
            asdict(network.architecture),
            training,
            provenance,
            {"validation": scores},
        )
        if settings.operator is None:
            export(network, settings.task, folder)
        save_model(network, card, folder)
    return network


def _sources(settings: Settings) -> tuple[list[Source], list[Source] | None]:
    validation = None if settings.val is None else list_sources(settings.val)
    if settings.data is not None:
        return list_sources(settings.data), validation
    validation = validation or examples.photographs(examples.VALIDATION)
    return examples.photographs(examples.TRAINING), validation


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
