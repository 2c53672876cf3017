"""The denoising and deblurring experiments of Mardani et al."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf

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
from train.study.records import Cell, Record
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

    def __init__(self, plan: Plan) -> None:
        photographs = partial(examples.photographs, examples.TRAINING + examples.VALIDATION)
        sets = Sets.of(plan, list_sources, photographs)
        super().__init__(plan, sets, SCALES[plan.task, plan.preset], SIZES[plan.preset])
        self.test = Corpus(sets.test, sets.test, in_grey)

    def cases(self, experiment: ImageExperiment, seed: int) -> Iterator[Case]:
        objective = experiment.patches.objective

        def restore(example: Example, measurement: Tensor) -> Tensor:
            inputs = example | {"measurement": measurement}
            return experiment.network(inputs, operator=objective.operator(example))

        planes = (plane for file in self.test.read(range(len(self.test))) for plane in file)
        for number, plane in enumerate(planes):
            crop = centre_crop(plane, TEST_SIDE[self.plan.preset])[None].astype(np.float32)
            example = objective.example(crop, np.random.default_rng([seed, 4, number]), True)
            example = tf.nest.map_structure(tf.constant, example)
            clean, measurement = example["clean"], example["measurement"]
            operator = objective.operator(example)
            noise = float(example["sigma"][0]) ** 2, np.size(measurement)
            yield Case(
                clean, measurement, operator or Identity(), partial(restore, example), *noise
            )


class DenoisingStudy(ImageStudy):
    """It also trains the symmetric units that the paper's theory is about."""

    def cells(self) -> list[Cell]:
        return super().cells() + [{"unit": x, "sigma": self.sigmas[0]} for x in symmetric.UNITS]

    def measure(self, cell: Cell, seed: int, rates: Sequence[float], scratch: Path) -> Record:
        if "unit" not in cell:
            return super().measure(cell, seed, rates, scratch)
        corpora = Corpus(self.sets.training, self.sets.validation, in_grey), self.test
        return symmetric.measure(cell, seed, *corpora, self.plan.steps, self.logs(cell, seed))

    def present(self, records: list[Record]) -> Report:
        report = super().present([record for record in records if "unit" not in record.cell])
        symmetric.present([record for record in records if "unit" in record.cell], report)
        return report
