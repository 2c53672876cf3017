"""What a file says of its scale, its objective and its channels."""

import math
from dataclasses import dataclass
from typing import Any

IMMERSIONS = {"air": 1.0, "water": 1.333, "silicone": 1.406, "glycerol": 1.47, "oil": 1.515}
"""Refractive indices."""
_MICROMETRES = {
    **dict.fromkeys(("å", "angstrom"), 1e-4),
    **dict.fromkeys(("pm", "picometer"), 1e-6),
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    **dict.fromkeys(("µm", "μm", r"\u00b5m", "um", "micron", "microns", "micrometer"), 1.0),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("cm", "centimeter"), 1e4),
    **dict.fromkeys(("m", "meter"), 1e6),
}
_SECONDS = {
    **dict.fromkeys(("µs", "usec", "microsecond"), 1e-6),
    **dict.fromkeys(("ms", "msec", "millisecond"), 1e-3),
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("min", "minute"), 60.0),
    **dict.fromkeys(("h", "hour"), 3600.0),
}


@dataclass(frozen=True)
class Channel:
    name: str | None = None
    wavelength: float | None = None
    """Of the emission, in micrometres."""
    mode: str | None = None
    """One of OME's acquisition modes, such as WideField or SpinningDiskConfocal."""
    colour: int | None = None
    """In which it is displayed, as 0xRRGGBB."""


@dataclass(frozen=True)
class Acquisition:
    """Whatever the file leaves out is None."""

    name: str | None = None
    """Of the scene or position."""
    voxel_size: tuple[float | None, ...] = (None, None, None)
    """(z, y, x), in micrometres."""
    interval: float | None = None
    """Between frames, in seconds."""
    numerical_aperture: float | None = None
    immersion_index: float | None = None
    channels: tuple[Channel, ...] = ()

    def channel(self, index: int) -> Channel:
        return self.channels[index] if index < len(self.channels) else Channel()


def positive(value: Any, scale: float = 1.0) -> float | None:
    """Files say "unknown" with nothing, 0, −1 or NaN."""
    try:
        number = float(value) * scale
    except (TypeError, ValueError):
        return None
    return float(f"{number:.10g}") if 0 < number < math.inf else None


def micrometres(value: Any, unit: str | None) -> float | None:
    return positive(value, _MICROMETRES.get(str(unit).lower(), 0))


def seconds(value: Any, unit: str | None) -> float | None:
    return positive(value, _SECONDS.get(str(unit).lower(), 0))


def hex_colour(text: str | None) -> int | None:
    """From RRGGBB or #AARRGGBB."""
    try:
        return int(str(text)[-6:], 16)
    except ValueError:
        return None
