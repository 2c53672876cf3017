"""The networks for volumes. Their inputs are (batch, depth, height, width), with sides in fours."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import keras
import numpy as np
from keras import ops

from tfunroll.layers.volume import (
    PlaneConvolution,
    VolumeLevels,
    as_cells,
    as_voxels,
    neighbours,
    plane_mean,
)
from tfunroll.models.card import Card
from tfunroll.models.richardson_lucy import KEPT
from tfunroll.types import Tensor

PACE = 0.05
"""What the last layers say is scaled by this, or one step of training would overshoot it."""


@dataclass(frozen=True)
class VolumeArchitecture:
    width: int = 32


class VolumeNetwork(keras.Model):
    TASK: ClassVar[str]
    REACH = VolumeLevels.REACH + 2, 16, 16
    """How far it sees: exactly across planes, and within them as far as matters."""

    def __init__(self, architecture: VolumeArchitecture | None = None, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.architecture = architecture or VolumeArchitecture()
        self.card: Card | None = None
        self.folder: Path | None = None
        self.levels = VolumeLevels(self.architecture.width)
        self.add_layers(self.architecture.width)
        self.built = True

    def add_layers(self, width: int) -> None:
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "architecture": asdict(self.architecture)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(VolumeArchitecture(**config["architecture"]), name=config["name"])


@keras.saving.register_keras_serializable(package="tfunroll")
class VolumeDenoiser(VolumeNetwork):
    """Corrects planes that were `denoised` one by one, from what their neighbours show.

    It sees what was `removed` from each plane, and how the planes differ, in units of the noise's
    `deviation`. All that it adds is bounded in those units, so no bright event can leak.
    """

    TASK = "denoise3d"
    OFFSETS = -2, -1, 0, 1, 2

    def add_layers(self, width: int) -> None:
        terms = 2 * len(self.OFFSETS)
        self.bank = PlaneConvolution(4 * terms, width, 3, gain=1.4)
        self.lift = PlaneConvolution(2 * width, width)
        self.gains = PlaneConvolution(width, width)
        self.project = PlaneConvolution(2 * width, 4, 3, gain=0.01)
        self.shares = PlaneConvolution(width, 4 * terms, gain=0.01)

    def call(self, inputs: dict[str, Tensor]) -> Tensor:
        return inputs["denoised"] + self.correction(inputs)

    def correction(self, inputs: dict[str, Tensor]) -> Tensor:
        denoised, removed = as_cells(inputs["denoised"]), as_cells(inputs["removed"])
        unit = ops.sqrt(plane_mean(ops.square(as_cells(inputs["deviation"]))))
        present = neighbours(ops.ones_like(unit), self.OFFSETS)
        others = neighbours(denoised, self.OFFSETS)
        changes = [3 * (x - denoised) * there for x, there in zip(others, present, strict=True)]
        changes[self.OFFSETS.index(0)] = denoised - plane_mean(denoised)
        terms = ops.concatenate([*changes, *neighbours(removed, self.OFFSETS)], -1) / unit

        # Filtering comes before any bound, since a steep ramp across planes is no change at all.
        responses = self.bank(terms)
        energies = 1 + ops.square(responses) / 4
        responses *= ops.rsqrt(energies)
        features = self.levels(self.lift(ops.concatenate([responses, ops.log(energies)], -1)))
        passed = responses * ops.sigmoid(2 * self.gains(features))
        added = ops.cast(self.project(ops.concatenate([features, passed], -1)), "float32")

        near = terms / (1 + ops.square(ops.square(terms / 8)))
        shares = ops.cast(self.shares(features), "float32")
        added += ops.tensordot(
            near * shares, np.tile(np.eye(4, dtype="f"), (2 * len(self.OFFSETS), 1)), 1
        )
        return as_voxels(4 * unit * ops.tanh(added * (PACE / 4)))[..., 0]


@keras.saving.register_keras_serializable(package="tfunroll")
class VolumeDeconvolver(VolumeNetwork):
    """Makes one volume of a `Descent`, whose `estimates` have a batch axis before their own.

    Early estimates are blurred and late ones noisy, each by an amount that differs from place to
    place. It weighs them at each voxel and adds detail, in units of the brightness nearby.
    """

    TASK = "deblur3d"
    SUMMARY = 5

    def add_layers(self, width: int) -> None:
        count = len(KEPT)
        self.lift = PlaneConvolution(4 * count + 4, width, 3)
        self.across = PlaneConvolution(3 * width, width)
        self.setting = PlaneConvolution(self.SUMMARY, width, gain=0.3)
        self.project = PlaneConvolution(width, 4 * (count + 1), 3, gain=0.01)

    def call(self, inputs: dict[str, Tensor]) -> Tensor:
        first, second, third, last = (as_cells(inputs["estimates"][:, at]) for at in range(4))
        deviation, coverage, stray = (
            ops.mean(as_cells(inputs[name]), -1, keepdims=True)
            for name in ("deviation", "coverage", "stray")
        )
        power = plane_mean(plane_mean(ops.square(third / 2) + ops.square(last / 2)), 5)
        around, present = (sum(neighbours(x, (-1, 0, 1))) for x in (power, ops.ones_like(power)))
        unit = ops.sqrt(around / present + ops.square(deviation))
        terms = [x / unit for x in (third, 3 * (second - first), 5 * (third - second))]
        terms.append(5 * (last - third) / unit)
        seen = [ops.arcsinh(x) for x in (2 * terms[0], *terms[1:])]
        seen[0] -= 1.2
        context = [ops.log(unit / deviation) / 2 - 1, 4 * (coverage - 0.8)]
        context.append(ops.arcsinh(5 * stray / unit))
        # The unit hides how the brightness changes from one place to the next.
        context.append(2 * (ops.log(unit) - plane_mean(ops.log(unit), 5)))
        lifted = self.lift(ops.concatenate([*seen, *context], -1))
        features = self.across(ops.concatenate(neighbours(lifted, (-1, 0, 1)), -1))
        features += self.setting(ops.reshape(inputs["summary"], (-1, 1, 1, 1, self.SUMMARY)))
        said = ops.cast(self.project(self.levels(features)), "float32")
        detail, *shares = ops.split(said, len(terms) + 1, -1)
        added = detail + sum(share * term for share, term in zip(shares, terms, strict=True))
        return as_voxels(third + PACE * unit * added)[..., 0]
