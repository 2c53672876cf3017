"""The gain, read noise and dark level of the detector that recorded a volume."""

import numpy as np
import scipy.ndimage

from tfunroll.models.richardson_lucy import Detector
from tfunroll.noise.equivalent import loudness
from tfunroll.noise.profile import Profile
from tfunroll.noise.survey import KNOTS
from tfunroll.types import Array


def detector_of(profile: Profile, planes: Array) -> Detector:
    """The straight line nearest to the noise's curve, over the brightness that `planes` have."""
    smooth = scipy.ndimage.uniform_filter(planes.astype(np.float32), (1, 5, 5))
    shares = np.r_[0.002, np.linspace(0.02, 0.98, 25), 0.995, 0.999]
    brightness = np.quantile(smooth, shares).astype(float)
    curve = np.interp((brightness - profile.darkest) / profile.span, KNOTS, profile.curve[0])
    variances = float(profile.sigma) ** 2 * float(loudness(profile)) * curve
    darkest, span = brightness[0], np.ptp(brightness)
    if not span or not variances.all() or variances[-1] < 1.1 * variances[0]:
        return Detector(0.0, float(variances.mean()), 0.0)
    weights = 1 / (variances + 0.05 * variances.mean())
    slope, least = np.polyfit((brightness - darkest) / span, variances, 1, w=weights)
    gain = max(slope, 1e-6 * variances[0]) / span
    # Haze has the noise of its photons and a camera's offset has none. A doubtful one is haze.
    dark = min(darkest - least / gain, darkest)
    dark = dark if dark > 0.5 * darkest > 0 else 0.0
    return Detector(float(gain), float(max(least - gain * (darkest - dark), 0)), float(dark))
