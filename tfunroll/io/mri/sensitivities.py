"""Coil sensitivities from files, whose axes are told apart by the sizes of the scan."""

from collections.abc import Callable
from itertools import permutations
from pathlib import Path

from tfunroll.errors import InputError
from tfunroll.io.mri import bart
from tfunroll.io.mri.arrays import SENSITIVITY_NAMES, as_complex
from tfunroll.io.mri.files import read_arrays, reading, suffix_of
from tfunroll.io.mri.scan import Hints, Readout, finite
from tfunroll.io.mri.variables import Variable, choose, only, preferred
from tfunroll.types import Array


def open_sensitivities(
    path: Path,
    shape: tuple[int, int, int, int],
    variable: str | None = None,
    *,
    volumes: int = 1,
    readout: Readout | None = None,
) -> Callable[[int], Array]:
    """From a slice's index to its (coils, rows, columns). One set may serve all slices,
    and one for each slice all volumes.
    """
    with reading(path):
        maps = _find(path, variable)
        if maps.shape.count(2) > shape[:2].count(2):
            maps, _ = as_complex(maps, Hints())
        if shape[0] not in maps.shape:
            shape = (shape[0] // volumes, *shape[1:])
        axes = _matching_axes(maps, shape, readout)

    def read(index: int) -> Array:
        picks = {axes["slices"]: only(index % shape[0])} if "slices" in axes else {}
        with reading(path):
            return finite(maps.planes((axes["rows"], axes["columns"]), picks))

    return read


def _find(path: Path, name: str | None) -> Variable:
    variables = read_arrays(path, "sensitivities")
    if name is None:
        variables = preferred(
            variables,
            lambda each: SENSITIVITY_NAMES.search(each.name),
            lambda each: each.kind == "c",
        )
    maps = choose(variables, name, "--sensitivities-variable")
    return bart.first_maps(maps) if suffix_of(path) in (".cfl", ".hdr") else maps


def _matching_axes(
    maps: Variable, shape: tuple[int, int, int, int], readout: Readout | None
) -> dict[str, int]:
    sizes = dict(zip(("slices", "coils", "rows", "columns"), shape, strict=True))
    names = [name for name, size in sizes.items() if size > 1][-len(maps.axes) :]
    matches = [
        axes
        for axes in (dict(zip(names, order, strict=False)) for order in permutations(maps.axes[:5]))
        if len(names) == len(maps.axes) >= 2 + (sizes["coils"] > 1)
        and all(maps.shape[axis] == sizes[name] for name, axis in axes.items())
        and axes["rows"] < axes["columns"]
    ]
    if not matches:
        wanted = ", ".join(f"{size} {name}" for name, size in sizes.items() if size > 1)
        raise InputError(f"its shape, {maps.shape}, does not fit a scan of {wanted}")
    if readout and "slices" in names:
        # The maps of a 3-D scan have its order of the three axes, which may be of one size.
        matches = [
            axes
            for axes in matches
            if (axes["slices"] > axes["rows"]) + (axes["slices"] > axes["columns"]) == readout.axis
        ] or matches
    if maps.column_major:
        customary = [axes for axes in matches if axes.get("coils") == bart.COIL_AXIS]
    else:
        customary = [axes for axes in matches if list(axes.values()) == maps.axes]
    if len(customary or matches) > 1:
        raise InputError(
            f"in its shape, {maps.shape}, the coils' axis is ambiguous; save it as .npy of "
            "(slices, coils, rows, columns)"
        )
    return (customary or matches)[0]
