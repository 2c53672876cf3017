"""How one slice's coils see the object, from whatever the caller has to tell it by."""

from dataclasses import dataclass, replace

import numpy as np
import numpy.typing as npt

from tfunroll.errors import InputError
from tfunroll.restore.mri.acquisition import Acquisition, numbers
from tfunroll.restore.mri.nlinv import gridded_centre
from tfunroll.restore.mri.samplings import Cartesian
from tfunroll.restore.mri.sensitivities import (
    CALIBRATION,
    blurred_images,
    espirit,
    mixed,
    virtual_coils,
)
from tfunroll.restore.mri.slices import as_coils, resized
from tfunroll.restore.mri.whitening import Whitening
from tfunroll.types import Array


@dataclass(frozen=True, eq=False)
class CoilModel:
    """Of the whitened coils."""

    maps: Array | None
    """As an `Encoding` takes them."""
    colouring: Array
    """(coils, coils): back to the scanner's coils."""
    phasing: Array
    """For each coil and pixel, its weight in the sum whose phase the image takes."""
    gain: Array | float = 1.0
    """From the root sum of squares to the image's magnitude."""
    outline: Array | None = None
    """The magnitude of a separate calibration scan, on a coarse grid."""

    def phased_by(self, reference: npt.ArrayLike) -> "CoilModel":
        """So that the image has the phase of Σ conj(reference)·coil, over the scanner's coils."""
        weights, count = numbers(reference, "the phase reference"), len(self.colouring)
        if weights.shape != (count,) or not weights.any():
            raise InputError(f"the phase reference must be {count} weights that are not all zero")
        weights = (weights / np.abs(weights).max()).astype(np.complex64)
        phasing = (weights.conj() @ self.colouring)[:, None, None]
        if self.maps is not None:
            # Through the maps, which leave out the noise of the coils that see little.
            seen = np.sum(phasing * self.maps, axis=1, keepdims=True)
            phasing = np.sum(seen * self.maps.conj(), axis=0)
        return replace(self, phasing=phasing)


def given_coils(sensitivities: npt.ArrayLike, scan: Acquisition, whitening: Whitening) -> CoilModel:
    maps = as_coils(sensitivities, "the array of sensitivities")
    if maps.shape != (expected := (len(scan.samples), *scan.sampling.shape)):
        raise InputError(f"the sensitivities are {maps.shape}, but the coils' images {expected}")
    if not maps.any():
        raise InputError("the sensitivities are all zero")
    unit = np.abs(maps).max()
    coverage = np.linalg.norm(maps / unit, axis=0)
    gain = np.divide(1 / unit, coverage, out=np.zeros_like(coverage), where=coverage > 0)
    whitened = mixed(whitening.matrix, maps / unit)
    whitened /= np.linalg.norm(whitened, axis=0).max()
    return CoilModel(whitened[None], whitening.inverse, whitened.conj(), gain)


def estimated_coils(
    calibration: npt.ArrayLike | None, scan: Acquisition, whitening: Whitening, sigma: float
) -> CoilModel:
    """`scan` is whitened, and has noise of `sigma`."""
    sampling, count, outline = scan.sampling, len(scan.samples), None
    if count == 1:
        return CoilModel(None, whitening.inverse, np.ones((), np.float32))
    if calibration is not None:
        # Its noise is not that of the scan, whose units it need not even have.
        centre, sigma = mixed(whitening.matrix, _checked_centre(calibration, count)), 0.0
        outline = np.linalg.norm(blurred_images(centre), axis=0)
    elif isinstance(sampling, Cartesian):
        centre = resized(sampling.placed(scan.samples), CALIBRATION)
    else:
        centre, sigma = resized(gridded_centre(sampling, scan.samples), CALIBRATION), 0.0
    known = centre.any(axis=0)
    if calibration is None:
        known |= resized(scan.padding, CALIBRATION)
    maps = espirit(centre, np.asarray(known), sampling.shape, sigma)
    strongest = virtual_coils(mixed(whitening.inverse, centre))[:, 0]
    return CoilModel(maps, whitening.inverse, np.ones(()), outline=outline).phased_by(strongest)


def _checked_centre(calibration: npt.ArrayLike, count: int) -> Array:
    centre = resized(as_coils(calibration, "the calibration scan"), CALIBRATION)
    if len(centre) != count:
        raise InputError(f"the calibration scan has {len(centre)} coils, and the k-space {count}")
    if not centre.any():
        raise InputError("the calibration scan's centre is all zero")
    return centre / np.abs(centre).max()
