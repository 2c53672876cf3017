"""A training run, from settings to a finished model folder."""

import logging
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tfunroll.deploy.export import export
from tfunroll.io.planes import Collection, Source, list_sources
from tfunroll.models.folder import load_model, save_model
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.training import examples
from tfunroll.training.choice import choose_objective
from tfunroll.training.corpus import Corpus
from tfunroll.training.loop import Loop, default_strategy
from tfunroll.training.monitor import Monitor, validation_crops
from tfunroll.training.own_operator import check_operator
from tfunroll.training.patches import Patches
from tfunroll.training.recipe import Recipe
from tfunroll.training.record import card_of, identity_of
from tfunroll.training.report import report
from tfunroll.training.run_folder import check_unfinished, claim, default_folder
from tfunroll.training.settings import Settings
from tfunroll.types import Array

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
    inherited = parent and settings.architecture_from(parent.architecture)
    colour = (inherited or settings.architecture(colour=True)).colour and not settings.grey
    patches, crops = _prepare_data(settings, recipe, colour)

    keras.utils.set_random_seed(settings.seed)
    with strategy.scope():
        network = UnrolledNetwork(inherited or settings.architecture(patches.corpus.has_colour))
    if parent:
        network.inherit(parent)

    with claim(folder, identity_of(settings, network, patches, crops)) as checkpoints:
        monitor = Monitor(network, patches.objective, crops, folder / "logs")
        loop = Loop(network, patches, monitor, checkpoints, strategy)
        if loop.step:
            log.warning("resuming %s from step %d", folder, loop.step)
        loop.run(settings.budget(), verbose)
        monitor.close()

        scores = report(network, settings.task, patches, monitor, folder)
        if settings.operator is None:
            export(network, settings.task, folder)
        save_model(network, card_of(settings, loop, scores, parent and parent.card), folder)
    return network


def _prepare_data(settings: Settings, recipe: Recipe, colour: bool) -> tuple[Patches, Array]:
    """The training patches and the validation crops."""
    objective = choose_objective(settings, recipe, colour)
    corpus = Corpus(*_sources(settings), objective.prepare)
    if settings.operator is None:
        crops = validation_crops(corpus.validation, multiple=objective.side_multiple)
        return Patches(corpus, objective, recipe, settings.seed), crops
    # A user's operator may fit one size only, and is shown colour only if there is some.
    objective = choose_objective(settings, recipe, corpus.has_colour)
    patches = Patches(corpus, objective, recipe, settings.seed)
    check_operator(settings.operator, patches)
    return patches, validation_crops(corpus.validation, patches.side, multiple=patches.side)


def _sources(settings: Settings) -> tuple[list[Source], list[Source] | None]:
    validation = None if settings.val is None else list_sources(settings.val)
    if settings.data is not None:
        return list_sources(settings.data), validation
    validation = validation or examples.photographs(examples.VALIDATION)
    return examples.photographs(examples.TRAINING), validation
