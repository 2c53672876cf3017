"""Training a denoiser, from settings to a finished model folder."""

import hashlib
import logging
import os
import platform
from dataclasses import asdict
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tfunroll.deploy.export import export
from tfunroll.io.planes import Collection, Source, list_sources
from tfunroll.layers.precision import hidden_policy
from tfunroll.models.card import Card
from tfunroll.models.folder import load_model, save_model
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.training import examples
from tfunroll.training.corpus import Corpus
from tfunroll.training.loop import Loop, default_strategy
from tfunroll.training.monitor import Monitor
from tfunroll.training.objective import Objective
from tfunroll.training.patches import Patches
from tfunroll.training.report import report_on_clean, report_on_noisy
from tfunroll.training.run_folder import check_unfinished, claim, default_folder
from tfunroll.training.settings import Settings, short_name
from tfunroll.training.supervised import TYPICAL_SIGMA, Supervised
from tfunroll.training.sure import Sure

log = logging.getLogger(__name__)


def fit(
    data: Collection | None = None,
    *,
    verbose: bool = True,
    strategy: tf.distribute.Strategy | None = None,
    **options: Any,
) -> UnrolledNetwork:
    """Train a denoiser on a folder, a file or a list of images, and write its model folder.

    `options` are the fields of `Settings`, named as on the command line. Called again after an
    interruption, it resumes. The model that it returns has its `card` and its `folder`.
    """
    settings = Settings(data, **options)
    folder = Path(settings.out or default_folder("denoise"))
    check_unfinished(folder)
    strategy = strategy or default_strategy()
    recipe, budget = settings.recipe(strategy.num_replicas_in_sync), settings.budget()

    keras.utils.set_random_seed(settings.seed)
    with strategy.scope():
        start = None if settings.init is None else load_model(settings.init)
    design = start.architecture if start else settings.architecture(colour=True)
    settings.check_init(design)
    objective = (
        Sure(recipe.sigma)
        if settings.loss == "sure"
        else Supervised(recipe.sigma, colour=design.colour and not settings.grey)
    )
    corpus = Corpus(*_sources(settings), objective.prepare)
    with strategy.scope():
        network = start or UnrolledNetwork(settings.architecture(corpus.has_colour))

    identity = asdict(network.architecture) | asdict(recipe) | asdict(budget)
    identity |= {
        "loss": settings.loss,
        "seed": settings.seed,
        "grey": settings.grey,
        "init": settings.init and short_name(settings.init),
        "data": _describe(corpus),
    }
    with claim(folder, identity) as checkpoints:
        patches = Patches(corpus, objective, recipe, settings.seed)
        monitor = Monitor(network, objective, corpus.validation, folder / "logs")
        loop = Loop(network, patches, monitor, checkpoints, strategy)
        if loop.step:
            log.warning("resuming %s from step %d", folder, loop.step)
        loop.run(budget, verbose)
        monitor.close()

        if isinstance(objective, Sure):
            scores = report_on_noisy(network, corpus.validation, recipe.sigma, folder)
        else:
            scores = report_on_clean(
                network, corpus.validation, recipe.sigma or TYPICAL_SIGMA, folder
            )
        training = {
            "command": settings.command(),
            "recipe": asdict(recipe),
            "steps": loop.step,
            "minutes": round(float(loop.seconds) / 60, 1),
            "hardware": _hardware(network),
        }
        provenance = _provenance(settings, corpus, objective, start and start.card)
        card = Card(
            "denoise", asdict(network.architecture), training, provenance, {"validation": scores}
        )
        export(network, folder)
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
