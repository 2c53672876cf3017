"""Each task's signatures, by name."""

from collections.abc import Callable

from tfunroll.deploy.batches import Signatures
from tfunroll.deploy.denoising import denoise_signatures
from tfunroll.deploy.images import deblur_signatures, upscale_signatures
from tfunroll.deploy.mri import mri_signatures
from tfunroll.deploy.speech import speech_signatures

SIGNATURES: dict[str, Callable[..., Signatures]] = {
    "denoise": denoise_signatures,
    "deblur": deblur_signatures,
    "upscale": upscale_signatures,
    "mri": mri_signatures,
    "speech": speech_signatures,
}
