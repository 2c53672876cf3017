"""Which two axes of a plain array are its rows and columns, and what they hold."""

from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from tfunroll.errors import InputError
from tfunroll.io.mri.domains import (
    centring_along,
    domain_along,
    has_air,
    normalised,
    partial_along,
    swapped_axes,
)
from tfunroll.io.mri.fourier import PLANE, centred_on, to_kspace
from tfunroll.io.mri.scan import Hints, check_shape
from tfunroll.io.mri.variables import Variable
from tfunroll.types import Array


@dataclass(frozen=True)
class Encoding:
    """How planes differ from centred k-space. Each field lists axes, out of -2 and -1."""

    image_axes: tuple[int, ...] = ()
    corner_axes: tuple[int, ...] = ()
    corner_origin_axes: tuple[int, ...] = ()
    partial: dict[int, tuple[int, int]] = field(default_factory=dict)
    """For each axis of unpadded partial Fourier, its echo and its whole size."""

    @property
    def is_image(self) -> bool:
        return self.image_axes == PLANE

    def sides(self, planes: Array) -> tuple[int, int]:
        rows, columns = (self.partial.get(a, (0, planes.shape[a]))[1] for a in PLANE)
        return rows, columns

    def kspace(self, planes: Array) -> Array:
        if self.image_axes:
            planes = to_kspace(planes, self.image_axes)
        for axis, (echo, size) in self.partial.items():
            planes = centred_on(planes, axis, echo, size)
        if self.corner_axes:
            planes = np.fft.fftshift(planes, self.corner_axes)
        for axis in self.corner_origin_axes:
            # A phase ramp shifts the image by half its size, and leaves missing samples zero.
            size = planes.shape[axis]
            ramp = np.exp(2j * np.pi * (size // 2) * (np.arange(size) - size // 2) / size)
            planes = planes * (ramp if axis == -1 else ramp[:, None]).astype(np.complex64)
        return planes

    def phrases(self) -> list[str]:
        if self.is_image:
            return ["images"]
        along = {(-2,): " along the rows", (-1,): " along the columns", PLANE: ""}
        oddities = {
            "readout already transformed": self.image_axes,
            "zero frequency at the corner": self.corner_axes,
            "partial Fourier padded about its echo": tuple(self.partial),
            "image origin at the corner": self.corner_origin_axes,
        }
        notes = [oddity + along[axes] for oddity, axes in oddities.items() if axes]
        return ["k-space" if self.corner_axes else "centred k-space", *notes]


def find_plane(
    variable: Variable, hints: Hints, volume_axes: tuple[int, ...] = ()
) -> tuple[tuple[int, int], Array]:
    """The axes of rows and columns, and a few normalised planes from across the array."""
    pairs = _candidates(variable, (hints.coil_axis, hints.slice_axis, *volume_axes))
    coils = 1 if hints.coil_axis is None else variable.shape[hints.coil_axis]
    check_shape((1, coils, variable.shape[pairs[0][0]], variable.shape[pairs[0][1]]))
    first = _sample(variable, pairs[0])
    if hints.domain != "image" and variable.kind == "c" and len(pairs) > 1:
        for pair in pairs:
            planes = first if pair == pairs[0] else _sample(variable, pair)
            if is_kspace(planes):
                return pair, planes
    return pairs[0], first


def is_kspace(planes: Array) -> bool:
    return all(domain_along(planes, axis) == "kspace" for axis in PLANE)


def find_encoding(planes: Array, is_complex: bool, hints: Hints, usual: Hints) -> Encoding:
    image_axes = _image_axes(planes, is_complex, hints, usual)
    encoded = tuple(axis for axis in PLANE if axis not in image_axes)
    if not encoded:
        return Encoding(image_axes)
    partial = {
        a: found for a in encoded if not hints.centring and (found := partial_along(planes, a))
    }
    centrings = {a: hints.centring or centring_along(planes, a) or usual.centring for a in encoded}
    centrings |= dict.fromkeys(partial, "centred")
    if None in centrings.values():
        raise InputError(
            "its k-space has no peak at the centre or at the corner; if it is Cartesian, "
            "give --centring centred or --centring corner, and otherwise --trajectory"
        )
    corner_axes = tuple(axis for axis in encoded if centrings[axis] == "corner")
    encoding = Encoding(image_axes, corner_axes, partial=partial)
    if hints.image_origin:
        return replace(encoding, corner_origin_axes=encoded * (hints.image_origin == "corner"))
    # K-space that was never shifted most likely comes from an image that was not shifted either.
    evidence = -3 if usual.image_origin == "corner" else 1 if encoding.corner_axes else 3
    swapped = swapped_axes(encoding.kspace(planes), encoded, evidence)
    return replace(encoding, corner_origin_axes=swapped)


def _image_axes(planes: Array, is_complex: bool, hints: Hints, usual: Hints) -> tuple[int, ...]:
    domain = hints.domain
    if domain is None:
        found = [domain_along(planes, axis) for axis in PLANE]
        if not is_complex and found == ["kspace", "kspace"]:
            raise InputError(
                "it looks like k-space, but its values are real; save it as complex numbers, "
                "or give --domain"
            )
        if is_complex and set(found) == {"kspace", "image"}:
            return (_transformed_readout(planes, PLANE[found.index("image")]),)
        domain = (found[0] or found[1] or usual.domain) if is_complex else "image"
    if domain is None and planes.any() and not planes.imag.any():
        domain = "image"
    if domain is None:
        fault = "looks like neither k-space nor images" if planes.any() else "looks blank"
        raise InputError(f"it {fault}; give --domain kspace or --domain image")
    return PLANE if domain == "image" else ()


def _transformed_readout(planes: Array, axis: int) -> int:
    # Every spoke or spiral passes through the centre, so all of them carry similar energy.
    if not has_air(planes, axis):
        raise InputError(
            "only one of its axes looks like k-space, as in non-Cartesian (radial or spiral) "
            "data; give --trajectory, or --domain if it is Cartesian"
        )
    return axis


def _candidates(variable: Variable, taken: tuple[int | None, ...]) -> list[tuple[int, int]]:
    """Pairs of axes, the likeliest first."""
    shape = variable.shape
    axes = [axis for axis in variable.axes if axis not in taken]
    if len(axes) < 2:
        raise InputError(f"its shape, {shape}, leaves no two axes for rows and columns")
    second_longest = sorted(shape[axis] for axis in axes)[-2]
    customary = tuple(axes[:2] if variable.column_major else axes[-2:])

    def likelihood(pair: tuple[int, int]) -> tuple[bool, int]:
        rows, columns = (shape[axis] for axis in pair)
        return pair == customary and min(rows, columns) > second_longest / 2, rows * columns

    long_enough = [axis for axis in axes if shape[axis] >= min(second_longest, 16)]
    return sorted(combinations(long_enough, 2), key=likelihood, reverse=True)


def _sample(variable: Variable, plane: tuple[int, int]) -> Array:
    others = [axis for axis in variable.axes if axis not in plane]
    count = {1: 8, 2: 3, 3: 2}.get(len(others), 1)
    check_shape((1, 1, variable.shape[plane[0]], variable.shape[plane[1]]))
    return normalised(variable.planes(plane, variable.spread(others, count)))
