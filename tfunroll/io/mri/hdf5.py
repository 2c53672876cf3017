"""HDF5 files: ISMRMRD, the layout of a public data set, or plain arrays."""

from pathlib import Path

from tfunroll.errors import InputError
from tfunroll.io.extra import library
from tfunroll.io.mri.acquisitions import open_ismrmrd
from tfunroll.io.mri.arrays import open_arrays
from tfunroll.io.mri.fastmri import open_kspace
from tfunroll.io.mri.header import Header
from tfunroll.io.mri.noncartesian import samples_scan
from tfunroll.io.mri.scan import Hints, Scan
from tfunroll.io.mri.trajectories import Shape, Trajectory, trajectory_among
from tfunroll.io.mri.variables import read_hdf5


def ismrmrd_groups(path: Path) -> list[str]:
    h5py = library("h5py")
    with h5py.File(path, "r") as file:
        return [
            name
            for name, item in file.items()
            if isinstance(item, h5py.Group) and {"xml", "data"} <= set(item)
        ]


def open_hdf5(path: Path, hints: Hints, trajectory: Trajectory | None, shape: Shape | None) -> Scan:
    groups = [name for name in ismrmrd_groups(path) if hints.variable in (None, name)]
    if len(groups) > 1:
        raise InputError(
            f"it holds several scans ({', '.join(groups)}); choose one with --variable"
        )
    with library("h5py").File(path, "r") as file:
        if groups:
            if shape:
                raise InputError("its header gives the image's size, so --shape does not apply")
            return open_ismrmrd(path, file[groups[0]], trajectory)
        header = Header(file["ismrmrd_header"][()]) if "ismrmrd_header" in file else None
    variables = read_hdf5(path)
    if trajectory := trajectory or trajectory_among(variables):
        return samples_scan(variables, trajectory, hints, shape)
    named = {variable.name: variable for variable in variables}
    if "kspace" in named and hints.variable in (None, "kspace"):
        return open_kspace(named, header, hints)
    return open_arrays(variables, hints)
