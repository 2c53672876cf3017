"""What a user can choose when training a decoder of compressed speech."""

import os
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import keras
import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.matrices import read_matrix
from tfunroll.io.sources import Collection
from tfunroll.models.folder import load_model
from tfunroll.models.speech import SpeechDecoder
from tfunroll.models.speech_presets import DECODERS, SpeechArchitecture
from tfunroll.simulate.matrices import gaussian_matrix
from tfunroll.training.recipe import Budget, Recipe
from tfunroll.training.settings import Scope, Settings
from tfunroll.training.speech.corpus import SpeechCorpus
from tfunroll.training.speech.experiment import EARLY_STOP, SpeechExperiment
from tfunroll.training.speech.starts import STARTS, analysis_operator, tuned_threshold
from tfunroll.types import Array

PAPER = Recipe("adam", 1e-5, "constant", batch_size=128, epochs=50, sigma=1e-4, keep_best=False)
PAPER_THRESHOLD = 1e-4
PAPER_UTTERANCE = 60_000
FAST = {
    "gabor": Recipe(learning_rate=8e-3, batch_size=16),
    "dad": Recipe("adam", 1e-5, batch_size=128),
    "ista": Recipe("adam", 2e-3, batch_size=128),
}
ORTHOGONALITY = 1e-3
LIMITS = {"layers": 100, "width": 512, "redundancy": 200}
DECODERS_OF = {
    "width": ("gabor",),
    "early_share": ("gabor",),
    "redundancy": ("dad",),
    "start": ("dad",),
    "scale": ("dad",),
    "clip": ("dad",),
    "threshold": ("dad", "ista"),
    "orthogonality": ("ista",),
}


@dataclass(frozen=True)
class SpeechSettings(Settings):
    CHOICES = Settings.CHOICES | {
        "preset": ("fast", "paper"),
        "decoder": tuple(DECODERS),
        "start": STARTS,
    }
    FILES = (*Settings.FILES, "test", "matrix")
    ITEMS = "recordings"

    task: str = "speech"
    test: Collection | None = None
    ratio: float | None = None
    matrix: str | os.PathLike[str] | Array | None = None
    decoder: Literal["gabor", "dad", "ista"] | None = None
    layers: int | None = None
    width: int | None = None
    early_share: float | None = None
    redundancy: int | None = None
    start: Literal["random", "whitening", "gabor"] | None = None
    scale: float | None = None
    threshold: float | None = None
    clip: bool = False
    orthogonality: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ratio and self.matrix is not None:
            raise InputError("give a ratio or a matrix, not both")
        if self.ratio and not 0.01 <= self.ratio <= 0.99:
            raise InputError(f"ratio is m/n, from 0.01 to 0.99, not {self.ratio:g}")
        for name, limit in LIMITS.items():
            if (getattr(self, name) or 0) > limit:
                raise InputError(f"{name} must be at most {limit}, not {getattr(self, name)}")
        for name, decoders in DECODERS_OF.items():
            if getattr(self, name) and self.kind not in decoders:
                raise InputError(f"{name} applies to --decoder {' or '.join(decoders)} only")
        if (self.early_share or 0) >= 1:
            raise InputError(f"early_share must be below 1, not {self.early_share:g}")
        if self.init and (self.start or self.scale):
            raise InputError("give init or a start and its scale, not both")

    @cached_property
    def parent(self) -> SpeechDecoder | None:
        parent = None if self.init is None else load_model(self.init)
        if not isinstance(parent, SpeechDecoder | None):
            raise InputError(f"{self.init} is not a speech model")
        return parent

    @property
    def kind(self) -> str:
        usual = "dad" if self.preset == "paper" else "gabor"
        return self.decoder or (self.parent.architecture.decoder if self.parent else usual)

    @cached_property
    def sensing(self) -> Array:
        """The measurement matrix."""
        if self.matrix is not None:
            return read_matrix(self.matrix)
        if self.parent and not self.ratio:
            return self.parent.matrix.numpy()
        usual = SpeechArchitecture()
        rows = round(self.ratio * usual.frame_length) if self.ratio else usual.measurements
        return gaussian_matrix(rows, usual.frame_length)

    @cached_property
    def corpus(self) -> SpeechCorpus:
        design, cut = self.architecture(), PAPER_UTTERANCE if self.preset == "paper" else None
        return SpeechCorpus.read(
            self.data, self.val, self.test, design.rate, design.frame_length, cut
        )

    def on(self, corpus: SpeechCorpus) -> Self:
        """The same settings, for frames that have been read already."""
        settings = replace(self)
        vars(settings)["corpus"] = corpus
        return settings

    def architecture(self) -> SpeechArchitecture:
        base = self.parent.architecture if self.parent else DECODERS[self.kind]
        rows, length = self.sensing.shape
        design = replace(self.override(base), measurements=rows, frame_length=length)
        if self.parent and replace(base, measurements=rows, threshold=design.threshold) != design:
            raise InputError(f"{self.init} is another network than these settings ask for: {base}")
        if self.early_share and design.layers <= EARLY_STOP:
            raise InputError(f"early_share needs more than {EARLY_STOP} layers")
        if self.preset == "paper" and self.kind == "dad":
            return replace(design, threshold=design.threshold or PAPER_THRESHOLD)
        return design

    def preset_recipe(self) -> Recipe:
        recipe = replace(FAST[self.kind], patch_size=self.sensing.shape[1])
        if self.preset == "fast":
            return recipe
        samples = self.samples or len(self.corpus.training)
        return replace(PAPER, patch_size=recipe.patch_size, samples=samples)

    def budget(self) -> Budget:
        budget = super().budget()
        return replace(budget, steps=1) if budget.steps == 0 else budget

    def experiment(self, replicas: int = 1, scope: Scope = nullcontext) -> SpeechExperiment:
        card = self.parent and self.parent.card
        recipe = self.recipe(replicas, card)
        design, corpus = self.architecture(), self.corpus
        if (recipe.samples or 0) > len(corpus.training):
            raise InputError(f"samples is {recipe.samples}, of {len(corpus.training)} frames")
        if self.clip or self.kind == "ista":
            energies = np.einsum("ij,ij->i", corpus.training.samples, corpus.training.samples)
            design = replace(design, radius=float(np.sqrt(energies.max())))
        if self.kind != "gabor" and design.threshold is None:
            threshold = tuned_threshold(self._network(design), corpus, recipe.sigma or 0)
            design = replace(design, threshold=threshold)
        with scope():
            network = self._network(design)
        penalty = self.orthogonality or ORTHOGONALITY
        start = {"start": self.start, "scale": self.scale}
        return SpeechExperiment(network, recipe, card, corpus, self.seed, penalty, start)

    def command(self) -> str:
        if isinstance(self.matrix, np.ndarray):
            return replace(self, matrix="matrix.npy").command()
        return super().command()

    def _network(self, design: SpeechArchitecture) -> SpeechDecoder:
        keras.utils.set_random_seed(self.seed)
        network, autocovariance = SpeechDecoder(design), self.corpus.autocovariance
        if self.parent:
            network.solver.set_weights(self.parent.solver.get_weights())
        elif design.decoder == "dad":
            start = self.start or ("random" if self.preset == "paper" else "gabor")
            rows = network.solver.analysis.shape[0]
            analysis = analysis_operator(start, rows, autocovariance, self.scale, self.seed)
            network.solver.analysis.assign(analysis)
        elif design.decoder == "gabor":
            network.solver.autocorrelation.assign(autocovariance / autocovariance[0])
        network.matrix.assign(self.sensing)
        return network
