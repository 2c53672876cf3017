"""The denoising and deblurring experiments of Mardani et al."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from tfunroll.io.sources import list_sources
from tfunroll.operators import Identity
from tfunroll.planes import centre_crop
from tfunroll.training.corpus import Corpus
from tfunroll.training.images import examples
from tfunroll.training.images.experiment import ImageExperiment
from tfunroll.training.images.settings import ImageSettings
from tfunroll.training.images.supervised import Supervised
from tfunroll.types import Example, Tensor
from train.study import symmetric
from train.study.cases import Case
from train.study.plan import Plan
from train.study.records import Cell, Choice, Record
from train.study.report import Report
from train.study.sets import Sets
from train.study.sizes import Scale, SizeStudy

PAPER_RATES = (5e-5, 7.5e-5, 1e-4, 2.5e-4, 5e-4, 7.5e-4, 1e-3, 2.5e-3, 5e-3, 7.5e-3)
SIZES = {
    "fast": [10, 50, 250, 1250, 6250],
    "paper": [int(size + 1e-6) for size in np.geomspace(10, 230_400, 20)],
}
NARROW = {"width": 16, "batch_size": 4, "grey": True}
BLUR = {"kernel": "gaussian:1.6"}

SCALES = {
    ("denoise", "fast"): Scale((25, 100), (2.5e-3, 7.5e-3), NARROW | {"steps": 1100}),
    ("denoise", "paper"): Scale((15, 25, 50, 100), PAPER_RATES),
    ("deblur", "fast"): Scale((2,), (2.5e-3, 7.5e-3), NARROW | BLUR | {"steps": 900}),
    ("deblur", "paper"): Scale((2**0.5, 2), PAPER_RATES),
}
TEST_SIDE = {"fast": 128, "paper": 1024}

in_grey = Supervised(colour=False).prepare


class ImageStudy(SizeStudy[ImageExperiment]):
    SETTINGS = ImageSettings
    SAMPLES = "patches"
    MEASUREMENT = "measurement"

    def __init__(self, plan: Plan) -> None:
        photographs = partial(examples.photographs, examples.TRAINING + examples.VALIDATION)
        sets = Sets.of(plan, list_sources, photographs)
        super().__init__(plan, sets, SCALES[plan.task, plan.preset], SIZES[plan.preset])
        self.test = Corpus(sets.test, sets.test, in_grey)
        self.test_side = plan.test_side or TEST_SIDE[plan.preset]

    @property
    def protocol(self) -> dict[str, Any]:
        return super().protocol | {"test_side": self.test_side}

    def case(self, experiment: ImageExperiment, example: Example) -> Case:
        objective, measurement = experiment.patches.objective, example["measurement"]

        def restore(measurement: Tensor) -> Tensor:
            return objective.unroll(experiment.network, example, measurement, False)[-1]

        operator = objective.operator(example) or Identity()
        noise = example["sigma"] ** 2, math.prod(measurement.shape[1:])
        return Case(example["clean"], measurement, operator, restore, *noise)

    def validation_example(self, experiment: ImageExperiment) -> Example:
        return experiment.held_out

    def test_examples(self, experiment: ImageExperiment, seed: int) -> Iterator[Example]:
        planes = (plane for file in self.test.read(range(len(self.test))) for plane in file)
        for number, plane in enumerate(planes):
            crop = centre_crop(plane, self.test_side)[None].astype(np.float32)
            rng = np.random.default_rng([seed, 4, number])
            yield experiment.patches.objective.example(crop, rng, True)


class DenoisingStudy(ImageStudy):
    """It also trains the symmetric units that the paper's theory is about."""

    def cells(self) -> list[Cell]:
        units = symmetric.UNITS if self.plan.units else ()
        return super().cells() + [{"unit": unit, "sigma": self.sigmas[0]} for unit in units]

    def measure(self, cell: Cell, seed: int, choices: Sequence[Choice]) -> Record:
        if "unit" not in cell:
            return super().measure(cell, seed, choices)
        corpora = Corpus(self.sets.training, self.sets.validation, in_grey), self.test
        return symmetric.measure(cell, seed, *corpora, self.plan.steps)

    def present(self, records: list[Record]) -> Report:
        report = super().present([record for record in records if "unit" not in record.cell])
        symmetric.present([record for record in records if "unit" in record.cell], report)
        return report
