"""What a user can choose about an unrolled image network."""

from dataclasses import dataclass, replace
from typing import Literal

import keras

from tfunroll.errors import InputError
from tfunroll.models.folder import load_model
from tfunroll.models.presets import Architecture
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.task import task_named
from tfunroll.training.settings import Scope, Settings


@dataclass(frozen=True)
class UnrolledSettings(Settings):
    CHOICES = Settings.CHOICES | {"sharing": ("shared", "changing")}

    sharing: Literal["shared", "changing"] | None = None
    iterations: int | None = None
    width: int | None = None
    blocks: int | None = None
    patch_size: int | None = None

    def parent(self) -> UnrolledNetwork | None:
        parent = None if self.init is None else load_model(self.init)
        if not isinstance(parent, UnrolledNetwork | None):
            raise InputError(f"{self.init} is not an image model")
        return parent

    def architecture_from(self, parent: Architecture) -> Architecture:
        """The network to train from `init`: its proximal block, in this task's loop."""
        presets = task_named(self.task).architectures
        fast = presets["paper" if self.preset == "paper" else "fast"]
        loop = fast if parent.step == "gradient" != fast.step else parent
        full = fast if self.preset == "paper" else presets["full"]
        robust = self.preset == "full" and full.step == "robust" and loop.step == "annealed"
        design = replace(
            parent,
            step="robust" if robust else loop.step,
            iterations=self.iterations or loop.iterations,
            sharing=self.sharing or loop.sharing,
            # A block can grow deeper, as its new parts start with little effect.
            blocks=max(self.blocks or 0, parent.blocks)
            if parent.prox == "shrinkage"
            else parent.blocks,
        )
        if self.override(design) != design or design.kind not in (fast.kind, full.kind):
            raise InputError(
                f"{self.init} is another network than these settings ask for: {parent}"
            )
        return design

    def network(
        self, design: Architecture, parent: UnrolledNetwork | None, scope: Scope
    ) -> UnrolledNetwork:
        keras.utils.set_random_seed(self.seed)
        with scope():
            network = UnrolledNetwork(design)
        if parent:
            network.inherit(parent)
        return network
