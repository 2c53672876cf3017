"""Which noise each channel of each page is denoised for: its own, a shared one or a given one."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from tfunroll.errors import InputError
from tfunroll.models.tiles import thinned
from tfunroll.noise.clipping import clipping_bounds
from tfunroll.noise.description import Noise, WhiteNoise
from tfunroll.noise.estimation import BLOCKS, UNRELATED, Kind, noise_of, sample
from tfunroll.noise.profile import white_profile
from tfunroll.planes import distinct_channels
from tfunroll.restore.pages import Page

T = TypeVar("T")

SHARED_PAGES = 24
"""One noise is measured on this many of a series' pictures."""


def noises_by_page(
    pages: list[Page], sigma: float | None, noise: Kind | Sequence[Noise], shared: bool
) -> Iterator[list[Noise]]:
    if sigma is not None:
        return (_white(page, sigma) for page in pages)
    if isinstance(noise, str) and not shared:
        return (measure_noise([page], noise) for page in pages)
    known = measure_noise(pages, noise) if isinstance(noise, str) else noise
    return map(_covering, pages, itertools.cycle(_by_page(known, pages[0])))


def measure_noise(pages: Sequence[Page], kind: Kind = "auto") -> list[Noise]:
    """The noise that some pages share, for each part of their channels."""
    pages = spread_out(pages)
    parts = max((page.parts() for page in pages), key=lambda parts: sum(map(len, parts)))
    return [noise for part in parts for noise in _noises(pages, part, kind)]


def spread_out(items: Sequence[T]) -> list[T]:
    places = np.linspace(0, len(items) - 1, min(len(items), SHARED_PAGES))
    return [items[round(place)] for place in places]


def _noises(pages: Sequence[Page], channels: range, kind: Kind) -> list[Noise]:
    count = max(BLOCKS // len(pages), BLOCKS // 8)
    samples, grey = [], True
    for page in pages:
        values = page.values(channels)
        samples.append(sample(values, page.valid_in(channels), count))
        grey = grey and distinct_channels(values).shape[-1] == 1
    blocks = np.concatenate(samples)
    noise = noise_of(blocks[..., :1] if grey else blocks, channels, kind)
    assert noise.profile
    if grey or noise.profile.verdicts.unrelated < UNRELATED:
        return [noise]
    return [noise_of(blocks[..., [at]], channels[at : at + 1], kind) for at in range(3)]


def _white(page: Page, sigma: float) -> list[Noise]:
    """Colours are still looked at, to see whether they may be mixed."""
    parts = page.parts()
    found = measure_noise([page]) if max(map(len, parts), default=0) > 1 else []
    noises: list[Noise] = []
    for each in found or [WhiteNoise(sigma, channels=part) for part in parts]:
        count = len(each.profile.curve) if each.profile else 1
        bounds = clipping_bounds(thinned(page.values(each.channels)))
        profile = white_profile(sigma, count, *map(float, bounds))
        noises.append(WhiteNoise(sigma, profile=profile, channels=each.channels))
    return noises


def _by_page(noises: Sequence[Noise], page: Page) -> list[list[Noise]]:
    """A page's noises run up through its channels, and then the next page's start."""
    groups: list[list[Noise]] = []
    for noise in noises:
        if not isinstance(noise, Noise) or not noise.profile:
            raise InputError("noise must be a kind, or the noise of an earlier denoising")
        if noise.channels.stop > page.stored.shape[-1]:
            raise InputError("the noise was measured in a picture with more channels")
        if not groups or noise.channels.start < groups[-1][-1].channels.stop:
            groups.append([])
        # Grey that was saved as RGB has one draw of noise, which says nothing of colour.
        alone = len(noise.profile.curve) < len(noise.channels)
        parts = [range(at, at + 1) for at in noise.channels] if alone else [noise.channels]
        groups[-1] += [replace(noise, channels=part) for part in parts]
    return groups or [[]]


def _covering(page: Page, noises: list[Noise]) -> list[Noise]:
    """A channel may have been blank, or absent, where the noise was measured."""
    covered = {at for noise in noises for at in noise.channels}
    return noises if covered.issuperset(itertools.chain(*page.parts())) else measure_noise([page])
