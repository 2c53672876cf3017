"""What a user can choose about training on volumes."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import keras
import numpy as np
import skimage.data

from tfunroll.errors import InputError
from tfunroll.io.images import read_pages
from tfunroll.io.reporting import one_line_errors
from tfunroll.io.sources import Collection, Source, list_sources, read_planes
from tfunroll.models.folder import volume_model
from tfunroll.models.volumes import VolumeArchitecture, VolumeDeconvolver, VolumeDenoiser
from tfunroll.planes import check_pixels, to_grey
from tfunroll.task import task_named
from tfunroll.training.recipe import Recipe
from tfunroll.training.settings import Scope, Settings
from tfunroll.training.volumes import pool
from tfunroll.training.volumes.examples import Scenes, blurred_example, noisy_example
from tfunroll.training.volumes.experiment import VolumeExperiment
from tfunroll.types import Array, Example

RECIPES = {
    "fast": Recipe(learning_rate=4e-3, batch_size=4, patch_size=32, samples=256),
    "full": Recipe(learning_rate=3e-3, batch_size=16, patch_size=48, samples=3000),
}
ARCHITECTURES = {"fast": VolumeArchitecture(), "full": VolumeArchitecture()}
FEWEST_PLANES = 4
HELD_OUT = 32


@dataclass(frozen=True)
class VolumeSettings(Settings):
    CHOICES = {"preset": tuple(RECIPES)}  # noqa: RUF012
    FILES = (*Settings.FILES, "photographs")
    ITEMS = "volumes"

    data_share: float = 0.7
    """How many of the examples come from `data`. The others are simulated."""
    photographs: Collection | None = None
    """What simulated films show."""
    width: int | None = None
    patch_size: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sigma is not None:
            raise InputError(f"sigma does not apply to the task {self.task}")
        if self.data_share > 1:
            raise InputError(f"data_share must be at most 1, not {self.data_share}")
        if self.patch_size and self.patch_size % 8:
            raise InputError(f"patch_size must be a multiple of 8, not {self.patch_size}")
        if self.init and self.width:
            raise InputError("a model that starts from another has its width")

    def experiment(self, replicas: int = 1, scope: Scope = nullcontext) -> VolumeExperiment:
        kind = VolumeDenoiser if self.task == VolumeDenoiser.TASK else VolumeDeconvolver
        parent = volume_model(kind, self.init) if self.init else None
        recipe = self.recipe(replicas, parent and parent.card)
        assert recipe.samples
        training, validation = _split(_volumes(self.data), _volumes(self.val))
        photographs = _photographs(self.photographs)
        scenes = Scenes(training, self.data_share, photographs)
        examples = self._pool(scenes, recipe.patch_size, recipe.samples, (0, self.seed))
        count = min(HELD_OUT, recipe.samples // 4 + 1)
        held_out = self._pool(
            Scenes(validation, self.data_share, photographs), recipe.patch_size, count, (1, 0)
        )
        keras.utils.set_random_seed(self.seed)
        design = self.override(task_named(self.task).architectures[self.preset])
        with scope():
            network = kind(parent.architecture if parent else design)
        if parent:
            network.set_weights(parent.get_weights())
        card = parent.card if parent else None
        return VolumeExperiment(network, recipe, card, examples, held_out, self.seed)

    def _pool(self, scenes: Scenes, side: int, count: int, seed: tuple[int, int]) -> list[Example]:
        depth, side = 3 * side // 8, side + 16
        if self.task == VolumeDenoiser.TASK:
            noisy = partial(noisy_example, scenes, (depth + 2, side, side))
            return list(pool.with_denoised_planes(pool.simulated(noisy, count, seed)))
        blurred = partial(blurred_example, scenes, (depth + 8, side, side))
        return list(pool.with_descents(pool.simulated(blurred, count, seed)))


def _volumes(collection: Collection | None) -> list[Array]:
    sources = [] if collection is None else list_sources(collection, items="volumes")
    return [volume for source in sources for volume in _read(source)]


def _read(source: Source) -> list[Array]:
    """Each channel of a stack, or a (depth, height, width) array."""
    if isinstance(source, Path):
        name, stacks = str(source), [page.pixels for page in read_pages(source)]
    else:
        name, stacks = "an array", [source[..., None]]
    with one_line_errors(f"Cannot use {name}"):
        for stack in stacks:
            check_pixels(stack)
            if stack.ndim != 4 or min(stack.shape[:3]) < FEWEST_PLANES:
                raise InputError(f"it is not a volume of at least {FEWEST_PLANES} planes")
    return [channel for stack in stacks for channel in np.moveaxis(stack, -1, 0)]


def _split(volumes: list[Array], validation: list[Array]) -> tuple[list[Array], list[Array]]:
    """Without others to validate on, the last fifth of each volume's rows is held out."""
    if validation:
        return volumes, validation
    parts = [np.split(volume, [4 * volume.shape[1] // 5], axis=1) for volume in volumes]
    return [part[0] for part in parts], [part[1] for part in parts]


def _photographs(collection: Collection | None) -> list[Array]:
    if collection is None:
        return [skimage.data.camera(), skimage.data.brick(), skimage.data.coins()]
    planes = (plane for source in list_sources(collection) for plane in read_planes(source))
    return [to_grey(plane)[..., 0].astype(np.float32) for plane in planes]
