"""Simulating the volumes of a run, and running the first stage on each."""

import os
from collections.abc import Callable, Iterable, Iterator

import joblib
import keras
import numpy as np
import scipy.ndimage
from tqdm import tqdm

from tfunroll.layers.levels import BANDS, BLOCK, Levels
from tfunroll.models.folder import cached_model
from tfunroll.noise.bands import FAINTEST_BAND, band_powers
from tfunroll.types import Example, Tensor

CHUNK = 16


def simulated(
    example: Callable[..., Example], count: int, seed: tuple[int, ...]
) -> Iterable[Example]:
    def chunk(first: int) -> list[Example]:
        numbers = range(first, min(first + CHUNK, count))
        return [example(rng=np.random.default_rng([*seed, number])) for number in numbers]

    firsts = range(0, count, CHUNK)
    workers = int(os.environ.get("TFUNROLL_WORKERS", joblib.cpu_count()))
    parallel = joblib.Parallel(max(min(workers, len(firsts) // 4), 1), return_as="generator")
    chunks = parallel(map(joblib.delayed(chunk), firsts))
    examples = (each for chunk in chunks for each in chunk)
    return tqdm(examples, "simulating", count, leave=False, unit="volume", disable=None)


def with_descents(examples: Iterable[Example]) -> Iterator[Example]:
    for each in examples:
        start = each["estimates"][-2]
        easy = 0.3 * np.mean(np.square(start - each["clean"])) + 1e-7
        yield each | {"start": start, "easy": np.asarray(easy, np.float32)}


def with_denoised_planes(examples: Iterable[Example]) -> Iterator[Example]:
    denoiser = _PlaneDenoiser()
    for each in examples:
        noisy, gain, read = each["noisy"], each["gain"], each["read"]
        depth = len(noisy)
        variance = read + gain * np.maximum(
            scipy.ndimage.uniform_filter(noisy, (1, 3, 3)), gain / 9
        )
        power, spectrum = variance.mean(axis=(1, 2), keepdims=True), np.ones((BANDS, BANDS))
        if each["coloured"]:
            spectrum = band_powers((noisy - each["clean"])[:, :BLOCK, :BLOCK]).mean(axis=0)
            spectrum = spectrum / np.var((noisy - each["clean"])[:, :BLOCK, :BLOCK]) + FAINTEST_BAND
        spectra = np.tile(spectrum.astype(np.float32), (depth, 1, 1, 1))
        inputs = noisy[..., None], np.sqrt(power.ravel()), (variance / power)[..., None], spectra
        denoised = np.array(denoiser.predict_on_batch(inputs))[..., 0]
        yield {
            "clean": each["clean"],
            "denoised": denoised,
            "start": denoised,
            "removed": noisy - denoised,
            "deviation": np.sqrt(variance),
            "easy": np.asarray(0.01 * power.mean(), np.float32),
        }


class _PlaneDenoiser(keras.Model):
    """The shipped denoiser, in a form that any backend compiles."""

    def __init__(self) -> None:
        super().__init__(name="planes")
        self.network = cached_model("denoise")
        self.built = True

    def call(self, inputs: tuple[Tensor, ...]) -> Tensor:
        planes, sigma, variance, spectra = inputs
        return self.network.unroll(planes, sigma, levels=Levels(variance, spectra, 0 * sigma))[-1]
