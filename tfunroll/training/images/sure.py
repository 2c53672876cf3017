"""Learning from noisy pictures alone, with Stein's unbiased risk estimate."""

from dataclasses import dataclass, field

import numpy as np
from keras import ops

from tfunroll.errors import InputError
from tfunroll.io.planes import as_float, fingerprint, varying_parts
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.risk.noise_estimation import SPATIAL, estimate_noise, white_noise
from tfunroll.risk.report import with_rounding
from tfunroll.risk.sensitivity import STEP
from tfunroll.simulate.noise import Normal
from tfunroll.training.images.objective import Objective
from tfunroll.types import Array, Example, Tensor


@dataclass(frozen=True)
class Sure(Objective):
    """(h(y) − y)² − 1 + 2b(h(y + δb) − h(y))/δ, on planes whitened to σ = 1.

    Both passes are differentiated. An exact Jacobian would give the same value but a wrong
    gradient, which misses how the ReLUs' boundaries move.
    """

    sigma: float | None = None
    """The data's noise, in its units. None estimates it, and its kind, for each plane."""
    seen: set[str] = field(default_factory=set)
    """Fingerprints of the planes read so far."""

    def prepare(self, plane: Array) -> list[Array]:
        return [self._whiten(plane[..., part]) for part in varying_parts(plane) or [slice(None)]]

    def _whiten(self, plane: Array) -> Array:
        """The whitened plane, and a last channel that is 1 where its noise is intact."""
        noisy = as_float(plane)
        noise = estimate_noise(noisy)
        if noise.doubt == SPATIAL:
            raise InputError(f"SURE cannot learn from it, as {SPATIAL}")
        if noise.sigma == 0:
            raise InputError("it has no noise")
        if sigma := with_rounding(self.sigma, plane):
            if not 0.8 < noise.sigma / sigma < 2.5:
                raise InputError(
                    f"its noise is about {noise.sigma:.3g} in its units, not {sigma:.3g}"
                )
            noise = white_noise(noisy, sigma)
        self.seen.add(fingerprint(plane))
        intact = noise.intact(noisy).all(axis=-1, keepdims=True)
        return np.concatenate([noise.whiten(noisy), intact], axis=-1, dtype=np.float32)

    def example(self, patches: Tensor, normal: Normal, validating: bool = False) -> Example:
        noisy, intact = patches[..., :-1], patches[..., -1:]
        if validating and ops.mean(intact) < 0.02:
            raise InputError("the held-out pixels are blank or clipped; name others with --val")
        return {
            "measurement": noisy,
            "sigma": ops.ones(patches.shape[:1]),
            "intact": intact,
            "probe": ops.sign(normal(ops.shape(noisy))) * intact,
        }

    def loss(self, network: UnrolledNetwork, example: Example, training: bool) -> Tensor:
        noisy, probe = example["measurement"], example["probe"]
        # One batch, so that batch normalisation treats both passes as the same function.
        both = ops.concatenate([noisy, noisy + STEP * probe])
        estimates = network.unroll(both, ops.tile(example["sigma"], [2]), training=training)
        estimate, nudged = ops.split(estimates[-1], 2)
        residual = example["intact"] * (ops.square(estimate - noisy) - 1)
        return ops.mean(residual + 2 * probe * (nudged - estimate) / STEP, axis=(1, 2, 3))
