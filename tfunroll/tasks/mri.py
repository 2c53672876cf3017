"""MRI: Φ samples k-space, with one coil or several."""

from dataclasses import replace
from typing import Any

from tfunroll.models.presets import FAINTEST_NOISE, PAPER_NETWORK, Architecture
from tfunroll.task import Task, deferred
from tfunroll.training.mri.settings import MriSettings
from tfunroll.training.recipe import PAPER, Recipe

# The network is told no σ, so this level gives its images unit contrast.
_COMPLEX: dict[str, Any] = {"colour": False, "complex_valued": True, "noise_level": FAINTEST_NOISE}
_FAST = Architecture(prox="dealiasing", step="least_squares", iterations=8, **_COMPLEX)

TASK = Task(
    MriSettings,
    architectures={
        "fast": _FAST,
        "full": replace(_FAST, sharing="changing"),
        "paper": replace(PAPER_NETWORK, iterations=5, **_COMPLEX),
    },
    recipes={
        "fast": Recipe(batch_size=2, patch_size=96),
        "full": Recipe(learning_rate=2.5e-3, batch_size=6, patch_size=256),
        "paper": replace(
            PAPER,
            learning_rate=3e-4,
            batch_size=4,
            patch_size=320,
            samples=5120,
            sigma=0.0,
            mask="variable-density:20",
            coils=1,
        ),
    },
    protocol={"mask": "radial:20", "sigma": 0.0},
    trials=deferred("tfunroll.evaluation.mri:mri_trials"),
    signatures=deferred("tfunroll.deploy.mri:mri_signatures"),
)
