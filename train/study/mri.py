"""The MRI experiment of Mardani et al."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from keras import ops

from tfunroll.errors import InputError
from tfunroll.io.mri import Hints
from tfunroll.operators import Fourier
from tfunroll.training.mri.experiment import MriExperiment
from tfunroll.training.mri.settings import MriSettings, phantoms
from tfunroll.training.mri.simulated import as_image
from tfunroll.training.mri.slices import Slices, list_mri, split
from tfunroll.types import Example, Tensor
from train.study.cases import PEAK, Case
from train.study.plan import Plan
from train.study.sets import Sets
from train.study.sizes import Scale, SizeStudy, joined

NARROW = {"width": 16, "batch_size": 2, "patch_size": 64, "mask": "variable-density:20", "coils": 1}
SCALES = {
    "fast": Scale((0,), (3e-3, 1e-2), NARROW | {"steps": 1400}),
    "paper": Scale((0,), (3e-6, 3e-5, 3e-4, 3e-3)),
}
SIZES = {"fast": (4, 250), "paper": (8, 5120)}
"""How many sizes, from 1 up to all the slices that there are, or at most this many."""


class MriStudy(SizeStudy[MriExperiment]):
    SETTINGS = MriSettings
    SAMPLES = "slices"
    MEASUREMENT = "kspace"

    def __init__(self, plan: Plan) -> None:
        sets = Sets.of(plan, list_mri, phantoms)
        available = len(split(sets.training, sets.validation, Hints(), True)[0])
        if max(plan.sizes, default=0) > available:
            raise InputError(
                f"a size is {max(plan.sizes)}, but {available} slices are left to train"
            )
        count, most = SIZES[plan.preset]
        sizes = [round(size) for size in np.geomspace(1, min(available, most), count)]
        super().__init__(plan, sets, SCALES[plan.preset], sizes)
        self.test = Slices(split(sets.test, sets.test, Hints(), True)[0], as_image)

    def case(self, experiment: MriExperiment, example: Example) -> Case:
        operator, sigma = Fourier(example["mask"]), example["sigma"]
        return Case(
            example["clean"],
            example["kspace"][:, 0],
            operator,
            partial(experiment.estimate, operator, sigma=sigma),
            variance=sigma**2 / 2,
            count=2 * ops.sum(example["mask"], axis=(1, 2)),
            unit=2 * PEAK**2,
            shown=_magnitude,
        )

    def validation_example(self, experiment: MriExperiment) -> Example:
        return joined(experiment.examples)

    def test_examples(self, experiment: MriExperiment, seed: int) -> Iterator[Example]:
        rng = np.random.default_rng(seed)
        for image in self.test.shuffled(np.random.default_rng(0)):
            yield experiment.example([image], rng)


def _magnitude(image: Tensor) -> Tensor:
    return PEAK * ops.sqrt(ops.sum(ops.square(image), axis=-1, keepdims=True))
