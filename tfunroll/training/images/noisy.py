"""Learning from an instrument's own pictures: alone, with repeats, or with clean counterparts."""

import threading
from dataclasses import dataclass, field

import numpy as np
import scipy.ndimage
from keras import ops
from skimage.measure import block_reduce

from tfunroll.errors import InputError
from tfunroll.models.folder import cached_model
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.noise.bands import rgb
from tfunroll.noise.description import Noise
from tfunroll.noise.estimation import estimate_noise
from tfunroll.noise.profile import Profile, coloured, variance_of, white_profile
from tfunroll.noise.refinement import refined
from tfunroll.noise.removal import local_denoiser
from tfunroll.planes import as_float, fingerprint, varying_parts
from tfunroll.risk.identity import REFERENCE_MODEL
from tfunroll.risk.probes import random_signs
from tfunroll.risk.report import with_rounding
from tfunroll.risk.sensitivity import STEP, noiseless
from tfunroll.training.images.objective import Objective
from tfunroll.types import Array, Example, Tensor

COMPRESSED = "its noise is mostly the error of lossy compression"


@dataclass(frozen=True)
class OwnPictures(Objective):
    """Planes are in units of their σ. Their channels are the picture's, the variance of its noise,
    what the loss needs, and last the number of the plane's noise in `noises`."""

    sigma: float | None = None
    """The data's white noise, in its units. None measures each plane's noise."""
    noises: list[tuple[str, Profile]] = field(default_factory=list)
    """With the fingerprints of the planes read so far."""
    _lock: threading.Lock = field(default_factory=threading.Lock)
    # An instrument's noise differs between rows and columns.
    may_transpose = False

    @property
    def seen(self) -> set[str]:
        return {name for name, _ in self.noises}

    def example(
        self, patches: Array, rng: np.random.Generator, validating: bool = False
    ) -> Example:
        rows = [
            (x.spectrum, x.verdicts.compression, x.curve, x.darkest / x.sigma, x.span / x.sigma, 1)
            for x in (self.noises[int(number)][1] for number in patches[:, 0, 0, -1])
        ]
        names = "spectrum", "compression", "curve", "darkest", "span", "sigma"
        fields = [*zip(*rows, strict=True), *np.split(patches[..., :-1], 3, axis=-1)]
        named = zip((*names, "measurement", "variance", "needed"), fields, strict=True)
        return {name: np.array(values, np.float32) for name, values in named}

    def noise_of(self, plane: Array) -> tuple[int, Profile]:
        name = fingerprint(plane)
        with self._lock:
            if name not in self.seen:
                self.noises.append((name, self._measure(plane)))
            return next((at, x) for at, (known, x) in enumerate(self.noises) if known == name)

    def packed(self, noisy: Array, number: int, variance: Array, needed: Array) -> Array:
        sigma = self.noises[number][1].sigma
        parts = noisy / sigma, variance, needed, np.full_like(noisy[..., :1], number)
        return np.concatenate(parts, axis=-1, dtype=np.float32)

    def check(self, found: Noise) -> None:
        if not found.sigma:
            raise InputError("it has no noise")

    def _measure(self, plane: Array) -> Profile:
        noisy = as_float(plane)
        self.check(found := estimate_noise(noisy))
        profile = found.profile_for(noisy)
        if not (sigma := with_rounding(self.sigma, plane)):
            return profile
        if not 0.8 < found.sigma / sigma < 2.5:
            raise InputError(f"its noise is about {found.sigma:.3g} in its units, not {sigma:.3g}")
        return white_profile(sigma, noisy.shape[-1], profile.low, profile.high)


@dataclass(frozen=True)
class Sure(OwnPictures):
    """(h(y) − y)² − 1 + 2n(h(y + δn) − h(y))/δ, for a fresh draw n of the picture's own noise.

    Both passes are differentiated. An exact Jacobian would give the same value but a wrong
    gradient, which misses how the ReLUs' boundaries move.
    """

    _spectra: dict[int, Array] = field(default_factory=dict)
    """Those of the probes. The network is told the quicker estimate, as it will be in use."""

    def check(self, found: Noise) -> None:
        super().check(found)
        if found.profile and found.profile.verdicts.compression > 0.4:
            raise InputError(f"SURE cannot learn from it, as {COMPRESSED}")

    def prepare(self, plane: Array) -> list[Array]:
        """The loss needs to know where the noise is whole."""
        planes = []
        for part in varying_parts(plane) or [slice(None)]:
            noisy, (number, noise) = as_float(plane[..., part]), self.noise_of(plane[..., part])
            clipped, blank = noiseless(noisy, noise)
            # Photons pile up at zero without being cut off.
            lacking = np.maximum(blank, clipped) * (noise.verdicts.white > 0.5) + (
                noisy >= noise.high
            )
            intact = scipy.ndimage.uniform_filter(lacking, (7, 7, 1)) < 0.03
            variance, self._spectra[number] = np.ones_like(noisy), noise.spectrum
            if not self.sigma:  # Training would exploit a level that is a tenth off.
                reference = local_denoiser(cached_model(REFERENCE_MODEL))
                variance, self._spectra[number] = refined(reference, noisy, noise)
            planes.append(self.packed(noisy, number, variance, intact))
        return planes

    def example(
        self, patches: Array, rng: np.random.Generator, validating: bool = False
    ) -> Example:
        example = super().example(patches, rng, validating)
        if validating and np.mean(example["needed"]) < 0.02:
            raise InputError("the held-out pixels are blank or clipped; name others with --val")
        spectra = np.array([self._spectra[int(number)] for number in patches[:, 0, 0, -1]])
        signs = random_signs(example["measurement"].shape, rng)
        noise = np.sqrt(example["variance"]) * np.asarray(coloured(signs, spectra))
        return example | {"probe": example["needed"] * np.asarray(rgb(noise))}

    def loss(self, network: UnrolledNetwork, example: Example, training: bool) -> Tensor:
        noisy, intact, probe = example["measurement"], example["needed"], example["probe"]
        # One batch, so that batch normalisation treats both passes as the same function.
        twice = {name: ops.concatenate([x, x]) for name, x in example.items()}
        both = ops.concatenate([noisy, noisy + STEP * probe])
        # The variance follows the input. Held still, it would be a way to copy the noise for free.
        darkest, span = (twice[name][:, None, None, None] for name in ("darkest", "span"))
        twice["variance"] = variance_of((both - darkest) / span, twice["curve"])
        estimate, nudged = ops.split(self.unroll(network, twice, both, training)[-1], 2)
        residual = intact * ops.square(estimate - noisy) - ops.square(probe)
        return ops.mean(residual + 2 * probe * (nudged - estimate) / STEP, axis=(1, 2, 3))


@dataclass(frozen=True)
class Paired(OwnPictures):
    """The squared distance from another picture of the scene, clean or with noise of its own.

    Lehtinen et al., "Noise2Noise": independent noise in the target only adds a constant.
    """

    def prepare(self, plane: Array) -> list[Array]:
        """The plane has the noisy picture's channels, and then its target's."""
        noisy, target = np.split(plane, 2, axis=-1)
        number, noise = self.noise_of(noisy)
        noisy = as_float(noisy)
        target = _matched(np.asarray(target[..., : noisy.shape[-1]], np.float32), noisy)
        return [self.packed(noisy, number, noise.variance(noisy), target / noise.sigma)]

    def loss(self, network: UnrolledNetwork, example: Example, training: bool) -> Tensor:
        estimate = self.unroll(network, example, example["measurement"], training)[-1]
        return ops.mean(ops.square(estimate - example["needed"]), axis=(1, 2, 3))


def _matched(target: Array, noisy: Array) -> Array:
    """With the noisy picture's gain and offset, as each may have been stretched on its own.

    Alternate pixels measure the brightness and weigh it, so that the target's noise biases nothing.
    """
    rows, columns = np.indices(noisy.shape[:2])
    odd = ((rows // 2 + columns // 2) % 2 == 1)[..., None]
    ours, theirs, weights = (
        block_reduce(x * half, (8, 8, 1))[: len(x) // 8, : x.shape[1] // 8].astype(float) / 32
        for x, half in ((noisy, odd), (target, odd), (target, ~odd))
    )
    weights -= weights.mean()
    if np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.5:
        gain = np.sum(weights * ours) / np.sum(weights * theirs)
        return np.asarray(
            gain * (target - target.mean(dtype=float)) + noisy.mean(dtype=float), np.float32
        )
    raise InputError("it does not show the same scene as its counterpart, or nothing at all")
