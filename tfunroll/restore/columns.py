"""Runs of planes that are denoised together, and their error."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tfunroll.models.volumes import VolumeDenoiser
from tfunroll.restore.denoised_plane import DenoisedPlane
from tfunroll.restore.volumes import Slice, corrections
from tfunroll.risk.identity import IDENTITY_STEP
from tfunroll.risk.report import Estimate, Refusal
from tfunroll.risk.sensitivity import draw_probe
from tfunroll.risk.volume import Terms, corrected, local_error
from tfunroll.types import Array

Outcomes = dict[DenoisedPlane, Estimate | Refusal]


def runs_of(planes: Sequence[DenoisedPlane], depth: int) -> Iterator[list[DenoisedPlane]]:
    """Consecutive noisy planes of one volume, with the same channels. A blank one ends a run."""

    def kind(plane: DenoisedPlane) -> tuple[int, ...]:
        return (
            plane.number // depth,
            plane.channels.start,
            len(plane.channels),
            len(plane.profile.curve),
        )

    noisy = sorted((x for x in planes if x.noise.sigma and x.denoiser.strength), key=kind)
    for _, members in itertools.groupby(
        enumerate(noisy), lambda x: (kind(x[1]), x[1].number - x[0])
    ):
        if len(run := [plane for _, plane in members]) > 1:
            yield run


@dataclass
class Column:
    """Each plane keeps what it is denoised to alone, and is given its correction."""

    network: VolumeDenoiser
    planes: list[DenoisedPlane]

    def correct(self, done: Callable[[int], object]) -> None:
        found = corrections(self.network, [_slice(x, x.noisy()) for x in self.planes], done)
        for plane, correction in zip(self.planes, found, strict=True):
            plane.correction = correction

    def assess(self, by_plane: Outcomes) -> Outcomes:
        """From the errors of the planes alone, with a probe that differs in each plane."""
        outcomes = [by_plane[plane] for plane in self.planes]
        if not any(isinstance(outcome, Estimate) for outcome in outcomes):
            return {}
        nudged, slices = [], []
        for plane in self.planes:
            noisy = plane.noisy() + IDENTITY_STEP * _probe(plane)
            nudged.append(replace(plane, alone=plane.denoiser(noisy, plane.profile)))
            slices.append(_slice(nudged[-1], noisy))
        found, alone, together = corrections(self.network, slices), [], []
        for at, (plane, moved) in enumerate(zip(self.planes, nudged, strict=True)):
            moved.correction = found[at]
            noisy, probe, result = plane.noisy(), _probe(plane) / IDENTITY_STEP, plane.result()
            alone.append(Terms.of(noisy - plane.alone, probe * (moved.alone - plane.alone)))
            covariance = probe * (moved.result() - result)
            together.append(Terms.of(noisy - result, covariance))
            if isinstance(outcome := outcomes[at], Estimate):
                outcome.squared_error[...] = local_error(covariance)
        outcomes = corrected(outcomes, alone, together, self.planes[0].denoiser.strength == 1)
        return dict(zip(self.planes, outcomes, strict=True))


def _slice(plane: DenoisedPlane, noisy: Array) -> Slice:
    """The network sees all that would be removed, although a weak denoiser leaves some of it."""
    strength, profile = plane.denoiser.strength, plane.profile
    if strength < 1:
        return Slice.of(noisy, noisy + (plane.alone - noisy) / strength, profile)
    return Slice.of(
        noisy, plane.alone, profile._replace(sigma=profile.sigma * np.float32(strength))
    )


def _probe(plane: DenoisedPlane) -> Array:
    """Its seed is beyond those of a plane's own probes."""
    drawn = draw_probe(plane.noisy(), plane.profile.packed(), 100 + plane.number)[0]
    valid = plane.page.valid_in(plane.channels[: drawn.shape[-1]])
    return np.asarray(drawn) if valid is None else np.asarray(drawn) * valid
