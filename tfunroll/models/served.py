"""A model that runs on a server, as the restoring functions see it."""

from abc import ABC, abstractmethod

import numpy as np
import numpy.typing as npt

from tfunroll.types import Array


class Served(ABC):
    card = None
    radius = 128
    """How far a denoiser is taken to see: farther than any preset does."""

    @abstractmethod
    def predict(self, signature: str, **inputs: Array) -> dict[str, Array]:
        """A signature's outputs for a batch, or InputError."""

    def run(self, signature: str, *outputs: str, **inputs: npt.ArrayLike) -> list[Array]:
        """The named outputs, for one member of a batch."""
        batch = {
            name: np.array([values], object if isinstance(values, bytes) else np.float32)
            for name, values in inputs.items()
        }
        results = self.predict(signature, **batch)
        # REST leaves a lone output without its name.
        return [results[name if len(results) > 1 else next(iter(results))][0] for name in outputs]
