"""One clean image, degraded and restored, and the scores of many."""

import math
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Self

import numpy as np
from skimage.metrics import structural_similarity

from tfunroll.types import Array

SSIM_WINDOW = 7


def psnr(image: Array, truth: Array, peak: float) -> float:
    mse = float(np.mean(np.square(np.subtract(image, truth, dtype=np.float64))))
    return 10 * math.log10(peak**2 / mse) if mse > 0 else math.inf


def ssim(image: Array, truth: Array, peak: float) -> float | None:
    """Of (height, width, channels) planes; None for those smaller than its window."""
    if min(truth.shape[:2]) < SSIM_WINDOW:
        return None
    pair = image.astype(np.float32), truth.astype(np.float32)
    return float(
        structural_similarity(*pair, win_size=SSIM_WINDOW, data_range=peak, channel_axis=-1)
    )


PEAK = 255.0
Scores = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    clean: Array
    degraded: Array
    """What one would look at without the network, at the clean image's size."""
    restored: Array
    scores: Scores

    @classmethod
    def scored(cls, clean: Array, degraded: Array, restored: Array, **more: float | None) -> Self:
        """Of planes on the 0–255 scale. As is usual, the result is clipped and the input is not."""
        restored = restored.clip(0, PEAK)
        scores = {
            "input_psnr": psnr(degraded, clean, PEAK),
            "psnr": psnr(restored, clean, PEAK),
            "ssim": ssim(restored, clean, PEAK),
        }
        return cls(clean, degraded, restored, scores | more)


def average(scores: list[Scores], protocol: Scores) -> Scores:
    """Each score's mean over the images that have it, with the protocol's settings."""
    summary = {"images": len(scores)} | protocol | {"peak": PEAK}
    for name in scores[0]:
        values = [value for each in scores if (value := each[name]) is not None]
        summary[name] = round(fmean(values), 6 if "nmse" in name else 4) if values else None
    return summary
