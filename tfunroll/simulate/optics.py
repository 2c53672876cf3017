"""Point spread functions of microscopes, computed from their optics."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from tfunroll.errors import InputError
from tfunroll.types import Array

LARGEST_RADII = 48, 128
"""In planes and in pixels. Light that goes farther is an even haze."""
EXCITATION = 0.92
"""A confocal microscope's laser, as a share of the emitted wavelength: a usual Stokes shift."""


@dataclass(frozen=True)
class Optics:
    """A microscope without aberrations, whose specimen matches its immersion medium.

    Lengths are in micrometres: `wavelength` is that of the emitted light, and `voxel_size` is
    (z, y, x) in the specimen. A confocal pinhole is taken to be one Airy unit wide.
    """

    numerical_aperture: float
    wavelength: float
    immersion_index: float
    voxel_size: tuple[float, float, float]
    modality: Literal["widefield", "confocal"] = "widefield"

    def __post_init__(self) -> None:
        if np.shape(self.voxel_size) != (3,):
            raise InputError(f"the voxel size must be (z, y, x), not {self.voxel_size!r}")
        object.__setattr__(self, "voxel_size", tuple(self.voxel_size))
        for name, value, low, high in [
            ("the immersion index", self.immersion_index, 1, 2),
            ("the numerical aperture", self.numerical_aperture, 0.02, 2),
            ("the wavelength, in micrometres,", self.wavelength, 0.2, 2),
            *(("the voxel size, in micrometres,", x, 0.005, 30) for x in self.voxel_size),
        ]:
            if not (isinstance(value, Real) and low <= value <= high):
                raise InputError(f"{name} must be from {low} to {high}, not {value!r}")
        if self.numerical_aperture >= self.immersion_index:
            raise InputError(
                f"a numerical aperture of {self.numerical_aperture} needs an immersion index above "
                f"it, not {self.immersion_index}"
            )
        if not math.isclose(*self.voxel_size[1:], rel_tol=0.02):
            raise InputError("pixels must be square, not {1} by {2}".format(*self.voxel_size))
        if self.modality not in ("widefield", "confocal"):
            raise InputError(f"the modality must be widefield or confocal, not {self.modality!r}")

    def psf(self, shape: tuple[int, ...]) -> Array:
        """The PSF, with a sum of 1 and as far as it matters to a volume of this shape."""
        try:
            import psfmodels
        except ImportError:
            raise InputError("computing a PSF needs: pip install 'tfunroll[microscopy]'") from None

        aperture, index = self.numerical_aperture, self.immersion_index
        step, pixel, _ = self.voxel_size
        airy, cosine = 0.61 * self.wavelength / aperture, math.sqrt(1 - (aperture / index) ** 2)
        planes = min(shape[0] - 1, LARGEST_RADII[0])
        if self.modality == "confocal":
            planes = min(planes, math.ceil(3 * self.wavelength / (index * (1 - cosine)) / step))
        cone = planes * step * aperture / (index * cosine) * (self.modality == "widefield")
        pixels = min(math.ceil((cone + 5 * airy) / pixel), max(shape[1:]), LARGEST_RADII[1])
        lens: dict[str, Any] = {
            "z": 2 * planes + 1,
            "nx": 2 * pixels + 1,
            "dxy": pixel,
            "dz": step,
            "NA": aperture,
            # A coarse pixel averages over the rings within it.
            "oversample_factor": min(2 * math.ceil(2 * pixel / airy) + 1, 9),
        } | dict.fromkeys(("ns", "ni", "ni0"), index)
        if self.modality == "widefield":
            psf = psfmodels.make_psf(wvl=self.wavelength, **lens)
        else:
            laser = EXCITATION * self.wavelength
            psf = psfmodels.confocal_psf(ex_wvl=laser, em_wvl=self.wavelength, pinhole_au=1, **lens)
        return np.asarray(psf / psf.sum(), np.float32)
