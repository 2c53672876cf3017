"""What is written down about a run: enough to resume it safely, and its model's card."""

import platform
from dataclasses import asdict
from typing import Any

import joblib
import tensorflow as tf

from tfunroll.io.planes import short_name
from tfunroll.models.card import Card
from tfunroll.training.course import Course
from tfunroll.training.loop import Loop
from tfunroll.training.settings import Settings


def identity_of(settings: Settings, course: Course) -> dict[str, Any]:
    """What must not change between an interrupted run and its resumption."""
    return {
        **asdict(course.network.architecture),
        **_recipe(settings, course),
        **asdict(settings.budget()),
        "task": settings.task,
        "seed": settings.seed,
        "init": settings.init and short_name(settings.init),
        **course.identity(),
    }


def processors(replicas: int = 1) -> str:
    gpus = len(tf.config.list_logical_devices("GPU"))
    cores = joblib.cpu_count()  # Those that the run may use, in a container or a batch job too.
    cpu = f"{cores} {platform.machine()} CPU core{'s' * (cores > 1)}"
    own = f"{gpus} GPUs" if gpus else cpu
    return f"{replicas} replicas, with {own} on the chief" if replicas > max(gpus, 1) else own


def card_of(settings: Settings, course: Course, loop: Loop, scores: dict[str, Any]) -> Card:
    training = {
        "command": settings.command(),
        "recipe": {name: x for name, x in _recipe(settings, course).items() if x is not None},
        "steps": loop.step,
        "minutes": round(float(loop.state.seconds) / 60, 1),
        "hardware": f"{processors(loop.strategy.num_replicas_in_sync)}, {course.precision}",
    }
    return Card(
        settings.task,
        asdict(course.network.architecture),
        training | ({"init": course.parent.training} if course.parent else {}),
        _provenance(settings, course),
        scores,
    )


def _recipe(settings: Settings, course: Course) -> dict[str, Any]:
    """Without paths, since cards get shared."""
    return {
        name: short_name(value) if value and name in settings.FILES else value
        for name, value in asdict(course.recipe).items()
    }


def _provenance(settings: Settings, course: Course) -> dict[str, Any]:
    """A fine-tuned model stays bound by the terms of what its parent was trained on."""
    data = course.provenance()
    if settings.data is not None:
        name = short_name(settings.data, settings.ITEMS)
        data |= {"name": name, "terms": settings.terms or "not stated"}
    noisy_pictures = set(data.pop("noisy_pictures", ()))
    if course.parent:
        data["pretrained_on"] = dict(course.parent.data)
        noisy_pictures.update(data["pretrained_on"].pop("noisy_pictures", ()))
    return data | ({"noisy_pictures": sorted(noisy_pictures)} if noisy_pictures else {})
