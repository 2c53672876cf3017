"""Image quality against ground truth. The range is always explicit."""

import math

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
