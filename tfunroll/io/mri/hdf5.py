"""HDF5 files: ISMRMRD, fastMRI's layout, or plain arrays."""

from dataclasses import asdict, replace
from pathlib import Path

from tfunroll.errors import InputError
from tfunroll.io.mri.acquisitions import open_ismrmrd
from tfunroll.io.mri.arrays import array_scan, open_arrays
from tfunroll.io.mri.extra import library
from tfunroll.io.mri.header import Header, with_crop
from tfunroll.io.mri.scan import Hints, Scan
from tfunroll.io.mri.variables import Variable, read_hdf5

_TARGETS = ("reconstruction_rss", "reconstruction_esc")


def open_hdf5(path: Path, hints: Hints) -> Scan:
    h5py = library("h5py")
    with h5py.File(path, "r") as file:
        groups = [
            name
            for name, item in file.items()
            if isinstance(item, h5py.Group) and {"xml", "data"} <= set(item)
        ]
        groups = [name for name in groups if hints.variable in (None, name)]
        if len(groups) > 1:
            raise InputError(
                f"it holds several scans ({', '.join(groups)}); choose one with --variable"
            )
        if groups:
            return open_ismrmrd(path, file[groups[0]])
        header = Header(file["ismrmrd_header"][()]) if "ismrmrd_header" in file else None
    variables = {variable.name: variable for variable in read_hdf5(path)}
    if "kspace" in variables and hints.variable in (None, "kspace"):
        return _open_fastmri(variables, header, hints)
    return open_arrays(list(variables.values()), hints)


def _open_fastmri(variables: dict[str, Variable], header: Header | None, hints: Hints) -> Scan:
    kspace = variables["kspace"]
    targets = [variables[name] for name in _TARGETS if name in variables]
    axes = len(kspace.shape) - (kspace.kind != "c")
    layout = Hints(
        domain="kspace",
        centring="centred",
        slice_axis={3: 0, 4: 0}.get(axes),
        coil_axis={4: 1}.get(axes),
        image_origin="centred",
    )
    # Any file may call an array kspace, so the layout is certain only beside fastMRI's other parts.
    if header or targets:
        if (hints.coil_axis, hints.slice_axis) != (None, None):
            layout = replace(layout, coil_axis=None, slice_axis=None)
        hints = replace(layout, **{k: v for k, v in asdict(hints).items() if v is not None})
    scan = array_scan(kspace, hints, usual=layout)
    if "mask" in variables and variables["mask"].shape == scan.shape[3:]:
        unmasked, lines = scan, variables["mask"].part({}) != 0
        scan = replace(
            scan,
            read=lambda index: unmasked.read(index) * lines,
            assumptions=(*scan.assumptions, f"its mask of {lines.sum()} in {lines.size} lines"),
        )
    if header:
        return header.describe(scan)
    return with_crop(scan, targets[0].shape[-2:]) if targets else scan
