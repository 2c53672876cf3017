"""Reconstructed images, written with their geometry and no other metadata."""

import gzip
import math
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image
from skimage.util import montage

from tfunroll.errors import InputError
from tfunroll.io.atomic import atomic_path
from tfunroll.io.extra import library
from tfunroll.io.mri.bart import files_of, write_cfl
from tfunroll.io.mri.files import suffix_of
from tfunroll.io.mri.scan import Scan, finite
from tfunroll.io.paths import check_destination
from tfunroll.io.reporting import one_line_errors
from tfunroll.types import Array

_LIBRARIES = {".nii": "nibabel", ".nii.gz": "nibabel", ".h5": "h5py", ".hdf5": "h5py"}
OUTPUT_SUFFIXES = (*_LIBRARIES, ".npy", ".cfl", ".png")


def check_output(path: Path) -> None:
    """Raise the InputError with which `write_images` would refuse the path."""
    with one_line_errors(f"Cannot write {path}"):
        for part in files_of(path):
            check_destination(part)
        if (suffix := suffix_of(path)) not in OUTPUT_SUFFIXES:
            raise InputError(f"its extension is not one of {', '.join(OUTPUT_SUFFIXES)}")
        if suffix in _LIBRARIES:
            library(_LIBRARIES[suffix])


def write_images(path: Path, images: Array, scan: Scan) -> None:
    """Write complex (slices, rows, columns) atomically, in the format of the extension."""
    check_output(path)
    suffix = suffix_of(path)
    with one_line_errors(f"Cannot write {path}"):
        images = finite(np.asarray(images, np.complex64))
        if suffix == ".cfl":
            write_cfl(path, _volumes(images, scan), scan)
            return
        if scan.readout and suffix in (".npy", ".h5", ".hdf5"):
            volumes = _volumes(images, scan)
            images = volumes if scan.volumes > 1 else volumes[0]
        with atomic_path(path) as draft, draft.open("w+b") as file:
            if suffix == ".npy":
                np.save(file, images[0] if len(images) == 1 else images)
            elif suffix == ".png":
                _contact_sheet(np.abs(images)).save(file, "PNG")
            elif suffix in (".h5", ".hdf5"):
                with library("h5py").File(file, "w") as container:
                    container["reconstruction"] = np.abs(images)
            else:
                data = _nifti(np.abs(images), scan)
                file.write(data if suffix == ".nii" else gzip.compress(data, 1, mtime=0))


def output_names(names: list[Path], suffix: str) -> list[Path]:
    """Inputs that would get the same name, such as a.mat and a.npy, keep their extensions."""

    def stem(name: Path) -> str:
        # What follows the last dot of a DICOM file's name is often the slice's number.
        extension = suffix_of(name)
        return str(name) if extension[1:].isdecimal() else str(name)[: -len(extension) or None]

    uses = Counter(stem(name).casefold() for name in names)
    return [Path(f"{n if uses[stem(n).casefold()] > 1 else stem(n)}{suffix}") for n in names]


def _contact_sheet(magnitudes: Array) -> Image.Image:
    """The slices in a grid, on one 8-bit scale on which the brightest voxel is white."""
    levels = np.rint(magnitudes / (magnitudes.max() or 1) * 255).astype(np.uint8)
    across = math.ceil(math.sqrt(len(levels)))
    grid = math.ceil(len(levels) / across), across
    return Image.fromarray(montage(levels, fill=0, grid_shape=grid))


def _volumes(images: Array, scan: Scan) -> Array:
    """(volumes, rows, columns, slices), or a 3-D scan's own order of those three axes."""
    volumes = images.reshape(scan.volumes, -1, *images.shape[1:])
    return np.moveaxis(volumes, 1, 1 + _slice_place(scan))


def _slice_place(scan: Scan) -> int:
    return scan.readout.axis if scan.readout else 2


def _nifti(magnitudes: Array, scan: Scan) -> bytes:
    volumes = np.moveaxis(_volumes(magnitudes, scan), 0, -1)
    order = np.insert([0, 1], _slice_place(scan), 2)
    # Without an affine, the header says that the orientation is unknown.
    image = library("nibabel").Nifti1Image(volumes if scan.volumes > 1 else volumes[..., 0], None)
    if scan.voxel_size:
        image.header["pixdim"][1:4] = np.take(scan.voxel_size, order)
        image.header.set_xyzt_units("mm")
    if scan.affine is not None:
        affine = scan.affine[:, [*order, 3]]
        image.set_sform(affine, scan.space)
        # A qform cannot hold a shear, such as that of slices that are shifted in their plane.
        lengths = np.linalg.norm(affine[:3, :3], axis=0)
        if abs(np.linalg.det(affine)) > (1 - 1e-6) * lengths.prod():
            image.set_qform(affine, scan.space)
    return image.to_bytes()
