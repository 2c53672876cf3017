"""The linear model of one slice: sets of sensitivities, then a sampling of k-space."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from tfunroll.restore.mri.samplings import Sampling, Sides
from tfunroll.restore.mri.sensitivities import MOST_COILS, interpolated, mixed, virtual_coils
from tfunroll.types import Array


@dataclass(frozen=True, eq=False)
class Encoding:
    """Φ, from images of (sets, rows, columns) to samples of (coils, count)."""

    sampling: Sampling
    maps: Array | None
    """(sets, coils, rows, columns), with a sum of squares of at most 1. None is one even coil."""

    def spread(self, images: Array) -> Array:
        """The images as each coil sees them."""
        return images if self.maps is None else np.sum(self.maps * images[:, None], axis=0)

    def combined(self, coils: Array) -> Array:
        """The adjoint of `spread`."""
        return coils if self.maps is None else np.sum(self._conjugates * coils, axis=1)

    def forward(self, images: Array) -> Array:
        return self.sampling.forward(self.spread(images))

    def gridded(self, samples: Array) -> Array:
        return self.combined(self.sampling.gridded(samples))

    def normal(self, images: Array) -> Array:
        return self.combined(self.sampling.normal(self.spread(images)))

    def subset(self, kept: Array) -> "Encoding":
        return Encoding(self.sampling.subset(kept), self.maps)

    def centre(self, sides: Sides) -> tuple["Encoding", Array]:
        """At a lower resolution, and which samples that keeps."""
        sampling, kept = self.sampling.centre(sides)
        maps = None if self.maps is None else interpolated(self.maps, sides)
        return Encoding(sampling, maps), kept

    def compressed(self, samples: Array) -> tuple["Encoding", Array]:
        """The same problem, without the combinations of coils that the maps do not reach."""
        if self.maps is None or len(samples) <= MOST_COILS:
            return self, samples
        mixing = virtual_coils(self.maps.swapaxes(0, 1)).conj().T
        maps = np.array([mixed(mixing, each) for each in self.maps])
        powers = np.sum(np.abs(maps) ** 2, axis=(0, 2, 3))
        used = powers > 1e-7 * powers[0]
        return Encoding(self.sampling, maps[:, used]), mixed(mixing[used], samples)

    @cached_property
    def _conjugates(self) -> Array:
        assert self.maps is not None
        return np.conj(self.maps)


def least_squares(normal: Callable[[Array], Array], target: Array, iterations: int) -> Array:
    """normal⁻¹·target, by conjugate gradients."""
    matrix = LinearOperator(
        (target.size,) * 2, lambda x: normal(x.reshape(target.shape)).ravel(), dtype=target.dtype
    )
    return cg(matrix, target.ravel(), rtol=1e-4, maxiter=iterations)[0].reshape(target.shape)
