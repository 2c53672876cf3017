"""The recordings of a training run: which train, which validate and which test."""

import logging
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy import fft

from tfunroll.errors import InputError
from tfunroll.io.frames import Frames, read_frames
from tfunroll.io.recordings import list_recordings, speakers_of, train_and_test
from tfunroll.io.sources import Collection, Source
from tfunroll.models.speech_presets import SpeechArchitecture
from tfunroll.simulate.voice import synthetic_voice
from tfunroll.types import Array

VALIDATION_SPEAKERS = 16
SYNTHETIC_SPEAKERS = 30
WHITE_FLOOR = 1e-4

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SpeechCorpus:
    training: Frames
    validation: Frames
    test: Frames | None

    @classmethod
    def read(
        cls,
        data: Collection | None,
        validation: Collection | None,
        test: Collection | None,
        rate: int,
        length: int,
        cut: int | None = None,
    ) -> Self:
        read = partial(read_frames, rate=rate, length=length, cut=cut)
        data, own_test = train_and_test(synthetic_speakers(rate) if data is None else data)
        sources, test = list_recordings(data), own_test if test is None else test
        tested = None if test is None else read(list_recordings(test))
        if validation is not None:
            return cls(read(sources), read(list_recordings(validation)), tested)
        kept, held = _hold_out(sources)
        if held:
            return cls(read(kept), read(held), tested)
        frames = read(sources)
        if len(frames) < 5:
            raise InputError(f"training needs at least {5 * length / rate:g} seconds of sound")
        split = len(frames) * 4 // 5
        return cls(frames[:split], frames[split:], tested)

    @cached_property
    def sample(self) -> Array:
        """Training frames from all over, in float64."""
        return self.training.samples[self.training.spread(8192)].astype(np.float64)

    @cached_property
    def autocovariance(self) -> Array:
        """By lag. A little white noise keeps its Toeplitz matrix well conditioned."""
        length = self.sample.shape[1]
        spectrum = np.mean(np.abs(fft.rfft(self.sample, 2 * length)) ** 2, axis=0)
        return fft.irfft(spectrum + WHITE_FLOOR * spectrum.mean())[:length] / length


def synthetic_speakers(rate: int = SpeechArchitecture.rate) -> list[Source]:
    log.warning("no --data was given, so this trains on a synthetic voice and not on speech")
    return [synthetic_voice(4, rate, speaker) for speaker in range(SYNTHETIC_SPEAKERS)]


def _hold_out(sources: list[Source]) -> tuple[list[Source], list[Source]]:
    """A tenth of the speakers, evenly spaced. They do not depend on the seed, so scores compare."""
    speakers = speakers_of(sources)
    names = list(dict.fromkeys(speakers))
    step = max(min(len(names), 10), -(-len(names) // VALIDATION_SPEAKERS))
    held = set(names[step - 1 :: step]) if len(names) > 1 else set()
    pairs = list(zip(sources, speakers, strict=True))
    return [s for s, name in pairs if name not in held], [s for s, name in pairs if name in held]
