"""What is written down about a run: enough to resume it safely, and its model's card."""

import platform
from dataclasses import asdict
from typing import Any

import joblib
import keras

from tfunroll.io.sources import short_name
from tfunroll.models.card import Card
from tfunroll.training.experiment import Experiment
from tfunroll.training.recipe import Progress
from tfunroll.training.settings import Settings


def identity_of(settings: Settings, experiment: Experiment) -> dict[str, Any]:
    """What must not change between an interrupted run and its resumption."""
    return {
        **asdict(experiment.network.architecture),
        **_recipe(settings, experiment),
        **asdict(settings.budget()),
        "task": settings.task,
        "seed": settings.seed,
        "init": settings.init and short_name(settings.init),
        **experiment.identity(),
    }


def processors(replicas: int = 1) -> str:
    gpus = _gpus()
    cores = joblib.cpu_count()  # Those that the run may use, in a container or a batch job too.
    cpu = f"{cores} {platform.machine()} CPU core{'s' * (cores > 1)}"
    own = f"{len(gpus)} {gpus[0]}" if gpus else cpu
    return f"{replicas} replicas, with {own} on the chief" if replicas > max(len(gpus), 1) else own


def _gpus() -> list[str]:
    if keras.backend.backend() == "jax":
        import jax

        return [device.device_kind for device in jax.devices()[:1] if device.platform != "cpu"]
    import tensorflow as tf

    details = map(tf.config.experimental.get_device_details, tf.config.list_physical_devices("GPU"))
    return [gpu.get("device_name", "GPU") for gpu in details]


def card_of(
    settings: Settings,
    experiment: Experiment,
    progress: Progress,
    scores: dict[str, Any],
    replicas: int = 1,
) -> Card:
    training = {
        "command": settings.command(),
        "recipe": {name: x for name, x in _recipe(settings, experiment).items() if x is not None},
        "steps": progress.steps,
        "minutes": round(progress.seconds / 60, 1),
        "hardware": f"{processors(replicas)}, {experiment.precision}",
        "backend": keras.backend.backend(),
    }
    return Card(
        settings.task,
        asdict(experiment.network.architecture),
        training | ({"init": experiment.parent.training} if experiment.parent else {}),
        _provenance(settings, experiment),
        scores,
    )


def _recipe(settings: Settings, experiment: Experiment) -> dict[str, Any]:
    """Without paths, since cards get shared."""
    return {
        name: short_name(value) if value and name in settings.FILES else value
        for name, value in asdict(experiment.recipe).items()
    }


def _provenance(settings: Settings, experiment: Experiment) -> dict[str, Any]:
    """A fine-tuned model stays bound by the terms of what its parent was trained on."""
    data = experiment.provenance()
    if settings.data is not None:
        name = short_name(settings.data, settings.ITEMS)
        data |= {"name": name, "terms": settings.terms or "not stated"}
    noisy_pictures = set(data.pop("noisy_pictures", ()))
    if experiment.parent:
        data["pretrained_on"] = dict(experiment.parent.data)
        noisy_pictures.update(data["pretrained_on"].pop("noisy_pictures", ()))
    return data | ({"noisy_pictures": sorted(noisy_pictures)} if noisy_pictures else {})
