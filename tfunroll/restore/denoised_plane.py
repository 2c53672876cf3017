"""One plane on its way through denoising: its result, and the error of that."""

from dataclasses import dataclass, field, replace

import numpy as np

from tfunroll.models.folder import Network, cached_model
from tfunroll.noise.description import Noise
from tfunroll.noise.estimation import noise_of, sample
from tfunroll.noise.profile import Profile
from tfunroll.noise.removal import Denoiser
from tfunroll.planes import fingerprint
from tfunroll.restore.denoiser import denoiser_of
from tfunroll.restore.pages import Page
from tfunroll.restore.storing import Stored, store
from tfunroll.risk.identity import REFERENCE_MODEL, Reference, calibration_of
from tfunroll.risk.plane import assess, squared_distance, subject_of
from tfunroll.risk.repeat import assess_by_repeat
from tfunroll.risk.report import Estimate, Refusal
from tfunroll.risk.sure import TOLERATED_FLAWS
from tfunroll.types import Array


@dataclass(eq=False)
class DenoisedPlane:
    """Channels of a page that are denoised together."""

    number: int
    page: Page
    noise: Noise
    denoiser: Denoiser
    repair: bool
    alone: Array = field(default_factory=lambda: np.empty(0))
    """What it is denoised to without its neighbours."""
    correction: Array | None = None
    """What they add to that, in σ and at full strength."""
    stored: Stored = field(default_factory=Stored)

    @property
    def channels(self) -> range:
        return self.noise.channels

    @property
    def profile(self) -> Profile:
        assert self.noise.profile
        return self.noise.profile

    def noisy(self, page: Page | None = None) -> Array:
        """Worked out at each use, as it is as large as the result."""
        distinct = self.channels[: len(self.profile.curve)]
        return (page or self.page).values(distinct, self.noise if self.repair else None)

    def denoise(self) -> None:
        self.alone = self.denoiser(self.noisy(), self.profile)

    def result(self) -> Array:
        if self.correction is None:
            return self.alone
        sigma, low, high = self.profile.sigma, self.profile.low, self.profile.high
        moved = self.alone + float(sigma * self.denoiser.strength) * np.float32(self.correction)
        return moved.clip(np.minimum(self.alone, low), np.maximum(self.alone, high))

    def store(self, target: Array) -> None:
        if self.denoiser.strength and self.noise.sigma:
            given = self.page.stored[..., self.channels.start : self.channels.stop]
            self.stored = store(self.result(), given, self.page.valid_in(self.channels), target)

    def release(self) -> None:
        self.alone, self.correction = np.empty(0), None

    def assess(self, sigma: float | None, network: Network, as_found: bool) -> Estimate | Refusal:
        """Of `alone`. `as_found` is whether the noise is the plane's own, measured freely."""
        learned = network.card.data.get("noisy_pictures") if network.card else None
        if learned and fingerprint(self.page.stored[..., self.channels]) in learned:
            return Refusal("the model saw this picture's noise in training, which hides its error")
        own, noisy, profile = calibration_of(network), self.noisy(), self.profile

        def reference() -> Reference:
            chosen = network if own else cached_model(REFERENCE_MODEL)
            calibration = calibration_of(chosen)
            assert calibration
            return Reference(denoiser_of(chosen), calibration)

        best = bool(own) and self.denoiser.strength == 1 and not self.denoiser.stops_early
        found, valid = self.noise, self.page.valid_in(self.channels[: noisy.shape[-1]])
        if not as_found:
            page = self.page if self.repair else self.page.without_stripes()
            distinct = self.channels[: noisy.shape[-1]]
            found = noise_of(sample(page.values(distinct), valid), self.channels)
            if not self.repair:
                flaws = squared_distance(page.values(distinct, found), noisy) / noisy.size
                if flaws > TOLERATED_FLAWS * found.sigma**2:
                    return Refusal("stripes or bad pixels stay when the noise is described")
        stripes = self.page.leftover(self.channels)
        subject = subject_of(self.denoiser, noisy, profile, self.alone)
        subject = replace(subject, near_optimal=best, stripes=stripes, valid=valid)
        return assess(subject, found, sigma, reference, as_found)

    def compare(self, repeat: Page) -> Estimate | Refusal:
        if self.page.valid is not None or repeat.valid is not None:
            return Refusal("a picture with gaps cannot be compared with its repeat")
        return assess_by_repeat(self.noisy(), self.noisy(repeat), self.result())
