"""One clean image, degraded and restored, and the scores of many."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any, Self

from tfunroll.evaluation.metrics import psnr, ssim
from tfunroll.types import Array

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
