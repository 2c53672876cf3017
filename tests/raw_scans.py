"""Small scans, and the files that the ismrmrd library makes of them. NumPy is the reference."""

import ismrmrd
import numpy as np
from ismrmrd import xsd


def fft(images, axes=(-2, -1)):
    shifted = np.fft.ifftshift(images, axes)
    return np.fft.fftshift(np.fft.fftn(shifted, axes=axes, norm="ortho"), axes)


def coil_images(*sides, coils=3):
    """An ellipse or ellipsoid with a bright spot off its centre, under smooth coils."""
    grid = np.array(np.meshgrid(*(np.linspace(-1, 1, side) for side in sides), indexing="ij"))
    image = (np.linalg.norm(grid, axis=0) < 0.75) + 2 * np.exp(-30 * ((grid - 0.3) ** 2).sum(0))
    image *= 1 + 0.2 * np.random.default_rng(0).random(sides)
    angles = 2 * np.pi * np.arange(coils) / coils
    maps = np.exp([(1 + 0.8j) * (np.cos(a) * grid[-1] + np.sin(a) * grid[-2]) for a in angles])
    return (image * maps / np.linalg.norm(maps, axis=0)).astype(np.complex64)


def spokes(count, samples):
    """(spokes, samples, 2) in cycles a pixel."""
    angles, radii = np.pi * np.arange(count) / count, (np.arange(samples) / samples - 0.5)
    return radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], -1)[:, None]


def sampled_at(points, images):
    """The orthonormal transform, summed directly."""
    rows, columns = (
        np.exp(-2j * np.pi * points[..., axis, None] * (np.arange(side) - side // 2))
        for axis, side in enumerate(images.shape[1:])
    )
    values = np.einsum("...r,crs,...s->c...", rows, images, columns, optimize=True)
    return values / np.sqrt(images[0].size)


def encoding(encoded, wanted=None, fields=None, limits=(), trajectory="cartesian", mode=None):
    """Pixels are 1 mm unless `fields` has both fields of view. `limits` is by encoding step."""
    matrices = [(*matrix, 1)[:3] for matrix in (encoded, wanted or encoded)]
    spaces = [
        xsd.encodingSpaceType(
            matrixSize=xsd.matrixSizeType(**dict(zip("xyz", matrix, strict=True))),
            fieldOfView_mm=xsd.fieldOfViewMm(**dict(zip("xyz", field, strict=True))),
        )
        for matrix, field in zip(matrices, fields or matrices, strict=True)
    ]
    stated = {
        f"kspace_encoding_step_{step}": xsd.limitType(minimum=low, maximum=high, center=centre)
        for step, (low, high, centre) in dict(limits).items()
    }
    factor = xsd.accelerationFactorType(kspace_encoding_step_1=2, kspace_encoding_step_2=1)
    parallel = mode and xsd.parallelImagingType(
        accelerationFactor=factor, calibrationMode=xsd.calibrationModeType(mode)
    )
    return xsd.encodingType(
        encodedSpace=spaces[0],
        reconSpace=spaces[1],
        encodingLimits=xsd.encodingLimitsType(**stated),
        trajectory=xsd.trajectoryType(trajectory),
        parallelImaging=parallel,
    )


def readout(samples, line=0, *flags, points=None, head=(), **counters):
    acquisition = ismrmrd.Acquisition.from_array(
        np.ascontiguousarray(samples, np.complex64),
        None if points is None else np.ascontiguousarray(points, np.float32),
    )
    for name, value in dict(head).items():
        setattr(acquisition, name, tuple(value) if np.ndim(value) else value)
    for name, value in (counters | {"kspace_encode_step_1": line}).items():
        setattr(acquisition.idx, name, value)
    for flag in flags:
        acquisition.set_flag(getattr(ismrmrd, f"ACQ_IS_{flag}"))
    return acquisition


def header_of(*encodings, vendor=None):
    return xsd.ismrmrdHeader(
        experimentalConditions=xsd.experimentalConditionsType(H1resonanceFrequency_Hz=63_500_000),
        acquisitionSystemInformation=xsd.acquisitionSystemInformationType(systemVendor=vendor),
        encoding=list(encodings),
    )


def write_ismrmrd(path, readouts, *encodings, vendor=None):
    with ismrmrd.File(str(path), "w") as file:
        file["dataset"].header = header_of(*encodings, vendor=vendor)
        file["dataset"].acquisitions = readouts
    return path


def save_cfl(path, array):
    path.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape))} \n")
    array.astype(np.complex64).ravel("F").tofile(path)
    return path


def load_cfl(path):
    sizes = path.with_suffix(".hdr").read_text().splitlines()[1].split()
    return np.fromfile(path, np.complex64).reshape(list(map(int, sizes)), order="F")
