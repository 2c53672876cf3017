"""Compressed sensing of speech. Its presets depend on the decoder, so its settings hold them."""

from tfunroll.task import Task, deferred
from tfunroll.training.speech.settings import SpeechSettings

TASK = Task(
    SpeechSettings,
    protocol={"sigma": 1e-4, "layers": None},
    signatures=deferred("tfunroll.deploy.speech:speech_signatures"),
)
