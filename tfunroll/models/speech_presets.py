"""What a speech decoder is made of, and the named choices."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class SpeechArchitecture:
    """The configuration of a `SpeechDecoder`. The defaults are the fast preset's."""

    decoder: Literal["gabor", "dad", "ista"] = "gabor"
    measurements: int = 320
    frame_length: int = 800
    rate: int = 8000
    layers: int = 8
    width: int | None = 32
    """Channels of the Gabor decoder's network."""
    redundancy: int | None = None
    """N/n of U-ADMM-DAD's analysis operator."""
    threshold: float | None = None
    """Of U-ADMM-DAD and ISTA-net. None leaves it to be tuned."""
    radius: float | None = None
    """Frames are clipped to this norm, if it is given."""


DECODERS = {
    "gabor": SpeechArchitecture(),
    "dad": SpeechArchitecture("dad", layers=10, width=None, redundancy=10),
    "ista": SpeechArchitecture("ista", layers=10, width=None),
}
