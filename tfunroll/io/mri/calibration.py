"""A reference scan for the coil sensitivities, from a file or an array of its own."""

from collections.abc import Callable
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.mri.arrays import CALIBRATION_NAMES, as_complex
from tfunroll.io.mri.domains import centring_along, domain_along, normalised
from tfunroll.io.mri.files import HDF5_SUFFIXES, open_scan, read_arrays, reading, suffix_of
from tfunroll.io.mri.fourier import PLANE, padded, to_images
from tfunroll.io.mri.hdf5 import ismrmrd_groups
from tfunroll.io.mri.planes import Encoding
from tfunroll.io.mri.scan import Scan, counted, finite
from tfunroll.io.mri.variables import Variable, check_fits_in_memory, choose, preferred
from tfunroll.types import Array


def with_calibration(scan: Scan, path: Path, variable: str | None = None) -> Scan:
    """The reference is k-space over the scan's field of view, for each slice of a volume."""
    slices, coils = len(scan) // scan.volumes, scan.shape[1]
    with reading(path):
        variables = read_arrays(path, "a calibration scan")
        is_ismrmrd = suffix_of(path) in HDF5_SUFFIXES and ismrmrd_groups(path)
        read = None if is_ismrmrd else _from_array(variables, variable, scan)
    if read is None:
        reference = open_scan(path)
        if (len(reference) // reference.volumes, reference.shape[1]) != (slices, coils):
            raise InputError(f"{path} is not a scan of {_described(scan)}")
        read = reference.kspace
    calibrated = replace(scan, calibration=lambda at: padded(read(at % slices), scan.shape[2:]))
    return calibrated.noted("coil sensitivities from the calibration scan")


def _from_array(variables: list[Variable], name: str | None, scan: Scan) -> Callable[[int], Array]:
    if name is None:
        variables = preferred(
            variables,
            lambda each: CALIBRATION_NAMES.search(each.name),
            lambda each: each.kind == "c",
        )
    stored, _ = as_complex(choose(variables, name, "--calibration-variable"))
    check_fits_in_memory(stored.shape)
    planes = _arranged(stored, scan)
    sample = normalised(planes)
    if all(domain_along(sample, axis) == "image" for axis in PLANE):
        raise InputError("it holds images, and a calibration scan is k-space")
    for axis in (0, *PLANE) if scan.readout else PLANE:
        if (centring := centring_along(sample, axis)) is None:
            raise InputError("its k-space has no peak at the centre or at the corner")
        planes = np.fft.fftshift(planes, axis) if centring == "corner" else planes
    if scan.readout:
        lines = to_images(padded(np.moveaxis(planes, 0, -1), (scan.readout.samples,)), (-1,))
        lines = np.fft.ifftshift(lines, -1) if scan.corner_origin_axes == PLANE else lines
        planes = np.moveaxis(padded(lines, (len(scan) // scan.volumes,)), -1, 0)
    # Its image has to lie as the scan's does.
    encoding = Encoding(corner_origin_axes=scan.corner_origin_axes)
    return lambda index: encoding.kspace(padded(planes[index], scan.shape[2:]))


def _arranged(stored: Variable, scan: Scan) -> Array:
    """(slices or readout, coils, rows, columns). Coils and slices are known by their numbers."""
    slices, coils = 1 if scan.readout else len(scan) // scan.volumes, scan.shape[1]
    sizes = [size for size in (slices, coils) if size > 1]
    # Where sizes tie, NumPy's users put the plane last, and those of MATLAB and BART first.
    axes = stored.axes[::-1] if stored.column_major else stored.axes
    fits = stored.kind == "c" and len(axes) == len(sizes) + (3 if scan.readout else 2)
    for stacked in permutations(axes, len(sizes)) if fits else ():
        if [stored.shape[axis] for axis in stacked] == sizes:
            break
    else:
        raise InputError(f"its shape, {stored.shape}, is not that of k-space of {_described(scan)}")
    spatial = [axis for axis in stored.axes if axis not in stacked]
    order = [spatial.pop(scan.readout.axis)] if scan.readout else []
    order += [*stacked, *spatial]
    values = np.moveaxis(finite(stored.part({})), order, range(len(order)))
    return values.reshape(-1, coils, *(stored.shape[axis] for axis in spatial)).astype(np.complex64)


def _described(scan: Scan) -> str:
    slices = "a 3-D volume" if scan.readout else counted(len(scan) // scan.volumes, "slice")
    return f"{slices} and {counted(scan.shape[1], 'coil')}"
