"""A held-out clip through each decoder, to hear and to see."""

from pathlib import Path

import numpy as np

from tfunroll.evaluation.spectrograms import in_colour, spectrogram_figure, spectrograms, with_snr
from tfunroll.evaluation.speech import noisy_measurements
from tfunroll.evaluation.speech_baselines import Lmmse, WeightedGabor
from tfunroll.io import atomic_path
from tfunroll.models.speech import SpeechDecoder
from tfunroll.training.speech.corpus import SpeechCorpus
from tfunroll.types import Array

CLIP_FRAMES = 30
TITLES = {"gabor": "Gabor ADMM-net", "dad": "U-ADMM-DAD", "ista": "ISTA-net"}


class Clips:
    def __init__(self, decoder: SpeechDecoder, corpus: SpeechCorpus, sigma: float) -> None:
        self.decoder = decoder
        self.rate = decoder.architecture.rate
        frames, matrix = corpus.validation.samples[:CLIP_FRAMES], decoder.matrix.numpy()
        self.measurements = noisy_measurements(frames, np.arange(len(frames)), matrix, sigma)
        self.references = {
            "Original": frames,
            "LMMSE": Lmmse(matrix, corpus.autocovariance, sigma)(self.measurements),
            "Gabor-l1": WeightedGabor(matrix, corpus.autocovariance)(self.measurements),
        }

    def show(self) -> None:
        """Write to TensorBoard. One gain brings all the clips within full scale."""
        import tensorflow as tf

        clips = self._clips()
        peak = max(np.abs(clip).max() for clip in clips.values())
        for name, decibels in spectrograms(clips).items():
            _write_audio(f"audio/{name}", clips[name] / peak, self.rate)
            tf.summary.image(f"spectrograms/{name}", in_colour(decibels)[None])

    def save_picture(self, path: Path) -> None:
        clips = self._clips()
        figure = spectrogram_figure(with_snr(clips.pop("Original"), clips), self.rate)
        with atomic_path(path) as draft:
            figure.savefig(draft, dpi=110)

    def _clips(self) -> dict[str, Array]:
        ours = {TITLES[self.decoder.architecture.decoder]: self.decoder.recover(self.measurements)}
        return {name: np.ravel(frames) for name, frames in (self.references | ours).items()}


def _write_audio(tag: str, clip: Array, rate: int) -> None:
    import tensorflow as tf
    from tensorboard.plugins.audio import metadata

    # tf.summary.audio transposes strings, for which oneDNN prints an error.
    wav = tf.audio.encode_wav(clip[:, None], rate).numpy()
    about = metadata.create_summary_metadata(None, None, metadata.Encoding.Value("WAV"))
    tf.summary.write(tag, [[wav, b""]], metadata=about)
