"""Made-up volumes, (depth, height, width): specimens, tissue and films. Their units are free."""

from collections.abc import Callable, Sequence

import numpy as np
import scipy.fft
import scipy.ndimage
from numpy.random import Generator

from tfunroll.types import Array

Shape = tuple[int, ...]


def log_uniform(low: float, high: float, rng: Generator) -> float:
    return float(low * (high / low) ** rng.random())


class _Space:
    """A grid whose planes may lie farther apart, or nearer, than its pixels."""

    def __init__(self, shape: Shape, rng: Generator) -> None:
        self.shape, self.rng = shape, rng
        self.steps = np.array([1 if rng.random() < 0.45 else log_uniform(0.6, 4, rng), 1, 1], "f")
        self.axes = np.ix_(
            *(np.arange(n, dtype="f") * x for n, x in zip(shape, self.steps, strict=True))
        )

    def place(self) -> Array:
        return np.asarray(self.rng.uniform(-0.1, 1.1, 3) * self.shape * self.steps, np.float32)

    def field(self, scale: float, slope: float = 4.0) -> Array:
        """Noise of unit variance that is alike over `scale`, and rougher with a lower `slope`."""
        z, y, x = np.ix_(*map(np.fft.fftfreq, self.shape[:2]), np.fft.rfftfreq(self.shape[2]))
        squares = np.asarray((z / self.steps[0]) ** 2 + y**2 + x**2, np.float32)
        parts = self.rng.standard_normal((*squares.shape, 2), np.float32).view(np.complex64)
        spectrum = parts[..., 0] * (1 + np.float32(4 * scale) ** 2 * squares) ** (-slope / 2)
        values = scipy.fft.irfftn(spectrum, self.shape)
        return np.asarray((values - values.mean()) / values.std(), np.float32)

    def texture(self, most: float) -> Array:
        field = self.field(log_uniform(1, 12, self.rng), self.rng.uniform(1.2, 4))
        return np.exp(field * (most * self.rng.random()))

    def drawn(self, places: Array, brightness: Array) -> Array:
        """Points, each shared out among the voxels around it."""
        volume, places = np.zeros(self.shape, np.float32), places / self.steps
        for corner in np.ndindex(2, 2, 2):
            voxels = np.floor(places).astype(int) + corner
            inside = ((voxels >= 0) & (voxels < self.shape)).all(axis=1)
            weights = brightness * (1 - np.abs(places - voxels)).prod(axis=1)
            np.add.at(volume, tuple(voxels[inside].T), weights[inside])
        return volume

    def shell(self, distance: Array) -> Array:
        return np.exp(-np.minimum(np.square(distance / log_uniform(0.5, 2, self.rng)), 30))


def _points(space: _Space, rng: Generator) -> Array:
    places = np.array([space.place() for _ in range(int(log_uniform(4, 500, rng)))])
    points = space.drawn(places, rng.lognormal(0, rng.random(), len(places)))
    return scipy.ndimage.gaussian_filter(points, log_uniform(0.2, 2.5, rng) / space.steps)


def _fibres(space: _Space, rng: Generator) -> Array:
    bending, alignment = log_uniform(0.003, 0.15, rng), rng.choice([0, 0, 4])
    common, paths, brightness = alignment * rng.normal(size=3) * [0.3, 1, 1], [], []
    for _ in range(int(log_uniform(2, 40, rng))):
        turns = rng.normal(0, bending, (int(rng.integers(30, 200)), 3)).cumsum(axis=0)
        heading = common + rng.normal(size=3) * [0.5, 1, 1] + turns
        path = np.cumsum(0.6 * heading / np.linalg.norm(heading, axis=1, keepdims=True), axis=0)
        paths.append(path - path.mean(axis=0) + space.place())
        brightness.append(np.full(len(path), rng.lognormal(0, 0.5)))
    lines = space.drawn(np.concatenate(paths), np.concatenate(brightness))
    return scipy.ndimage.gaussian_filter(lines, log_uniform(0.2, 2, rng) / space.steps)


def _cells(space: _Space, rng: Generator) -> Array:
    """Packed together, with bright walls or each of its own shade."""
    wobble = space.field(rng.uniform(8, 25)) * rng.uniform(0, 1.5)
    nearest = second = np.full(space.shape, np.inf, np.float32)
    shades = np.zeros(space.shape, np.float32)
    for _ in range(int(log_uniform(4, 30, rng))):
        offsets = (axis - at for axis, at in zip(space.axes, space.place(), strict=True))
        distance = np.sqrt(sum(map(np.square, offsets))) + rng.normal() * wobble
        shades[distance < nearest] = rng.random()
        second = np.minimum(second, np.maximum(nearest, distance))
        nearest = np.minimum(nearest, distance)
    walls = space.shell((second - nearest) / 1.5)
    return walls + log_uniform(0.02, 0.5, rng) * shades if rng.random() < 0.8 else shades


def _bodies(space: _Space, rng: Generator) -> Array:
    """Ellipsoids, rods and boxes, full or hollow."""
    volume, size = np.zeros(space.shape, np.float32), log_uniform(3, 25, rng)
    hollow, boxes = rng.random() < 0.5, rng.random() < 0.15
    for _ in range(int(log_uniform(1, 90 / size, rng)) + 1):
        radii = size * rng.lognormal(0, 0.5, 3)
        turn = np.eye(3) if rng.random() < 0.2 else np.linalg.qr(rng.normal(size=(3, 3)))[0]
        offsets = [axis - at for axis, at in zip(space.axes, space.place(), strict=True)]
        z, y, x = (
            np.square(sum(float(a) * b for a, b in zip(row, offsets, strict=True)))
            for row in turn / radii[:, None]
        )
        extent = np.maximum(np.maximum(z, y), x) if boxes else z + y + x
        depth = (1 - np.sqrt(extent)) * float(radii.min())
        body = space.shell(depth) if hollow else np.clip(depth + 0.5, 0, 1)
        volume = np.maximum(volume, rng.uniform(0.3, 1) * body)
    return volume


def _folds(space: _Space, rng: Generator) -> Array:
    """Sheets, or layers of tissue, along the contours of a field."""
    scale = log_uniform(5, 30, rng)
    field = space.field(scale, rng.uniform(3, 6))
    if rng.random() < 0.3:
        return space.shell(field * scale / 1.5)
    edges = np.sort(rng.normal(0, 1, rng.integers(1, 6)))
    knots = np.sort(np.r_[edges, edges + log_uniform(0.5, 3, rng) / scale])
    return np.interp(field, knots, np.repeat(rng.random(len(edges) + 1), 2)[1:-1]).astype("f")


def _clouds(space: _Space, rng: Generator) -> Array:
    return space.texture(1.2)


_PARTS: list[Callable[[_Space, Generator], Array]] = [
    *(_points, _fibres, _clouds),
    *2 * (_cells, _bodies, _folds),
]


def specimen(shape: Shape, rng: Generator) -> Array:
    """A few kinds of structure, which may fill the volume or lie in the dark."""
    space, volume = _Space(shape, rng), np.zeros(shape, np.float32)
    for number in range(rng.choice([1, 1, 2, 2, 3])):
        part = _PARTS[rng.integers(len(_PARTS))](space, rng)
        part = part / (part.max() + 1e-9)
        part *= space.texture(0.6 if rng.random() < 0.5 else 0.15)
        volume += part * (log_uniform(0.1, 1, rng) if number else 1)
    if rng.random() < 0.35:
        volume *= np.clip((space.field(30, 6) + rng.normal(0, 0.5)) * log_uniform(2, 20, rng), 0, 1)
    if rng.random() < 0.6:
        width = log_uniform(0.3, 2, rng)
        widths = np.array([log_uniform(0.7, 3.5, rng), 1, 1]) * width / space.steps
        volume = scipy.ndimage.gaussian_filter(volume, widths)
    if rng.random() < 0.3:
        haze = scipy.ndimage.uniform_filter(volume, (7, 11, 11))
        volume += log_uniform(0.1, 2, rng) * haze
    volume = np.maximum(volume, 0) / (volume.max() + 1e-9) + log_uniform(1e-4, 0.1, rng)
    if rng.random() < 0.3:  # Detail that no two voxels share.
        grain = log_uniform(0.005, 0.1, rng) * rng.standard_normal(shape, np.float32)
        volume = np.abs(volume + np.sqrt(volume) * grain)
    return np.asarray(volume, np.float32)


def film(photographs: Sequence[Array], shape: Shape, rng: Generator) -> Array:
    """Views of grey photographs: still, drifting, shaken, with a moving part, or unrelated."""
    depth, *sides = shape
    cuts = rng.choice([0, 0.15, 1], p=[0.6, 0.1, 0.3])
    speed, shake = (log_uniform(0.05, 6, rng) * (rng.random() < share) for share in (0.7, 0.2))
    grid = np.indices(sides, np.float32) - np.reshape(sides, (2, 1, 1)) / 2

    def shot() -> Callable[[int], Array]:
        photograph = photographs[int(rng.integers(len(photographs)))]
        start, velocity = rng.uniform(0.15, 0.85, 2) * photograph.shape, speed * rng.normal(size=2)
        zoom = rng.choice([1, 1, 0.7, 0.4, 1.4])
        if whole := rng.random() < 0.5:  # Interpolation would soften each frame.
            start = start.round()

        def view(time: int) -> Array:
            shift = velocity * time + shake * rng.normal(size=2)
            places = zoom * grid + (start + (shift.round() if whole else shift))[:, None, None]
            return scipy.ndimage.map_coordinates(photograph, places, np.float32, 1, "mirror")

        return view

    frames, view = [], shot()
    for time in range(depth):
        view = shot() if rng.random() < cuts else view
        frames.append(view(time))
    volume = np.array(frames)
    if rng.random() < 0.3:
        speed, times = log_uniform(0.3, 6, rng), np.arange(depth) - depth / 2
        path = rng.normal(0, 8, (2, 1)) + speed * rng.normal(size=(2, 1)) * times
        covered = np.hypot(*(grid[:, None] - path[..., None, None])) < rng.uniform(3, 16)
        view = shot()
        volume = np.where(covered, [view(time) for time in range(depth)], volume)
    return np.asarray(volume / (volume.max() + 1e-9), np.float32)


def with_events(volume: Array, unit: float, rng: Generator) -> Array:
    """Spots and patches in single planes, from as faint as `unit` to far brighter."""
    volume, grid = volume.copy(), np.indices(volume.shape[1:])
    for plane in rng.integers(len(volume), size=int(log_uniform(1, 12, rng))):
        offsets = grid - (rng.random(2) * volume.shape[1:])[:, None, None]
        distance = np.hypot(*offsets) / log_uniform(1, 12, rng)
        shape = np.exp(-np.square(distance))
        shape = [shape, distance < 1, np.abs(offsets).max(axis=0) < rng.uniform(1, 10)]
        volume[plane] += unit * log_uniform(1, 30, rng) * shape[rng.integers(3)]
    return volume


def random_psf(radii: Shape, rng: Generator) -> Array:
    """A widefield, confocal or light-sheet microscope's, with aberrations, or else a Gaussian."""
    z, y, x = np.ix_(*(np.arange(-radius, radius + 1) for radius in radii))
    kind = rng.choice(["widefield", "confocal", "sheet", "gaussian"], p=[0.6, 0.15, 0.1, 0.15])
    if kind == "gaussian":
        width, tilt = log_uniform(0.4, 2.5, rng), rng.normal(0, 0.3) * (rng.random() < 0.3)
        along = width * log_uniform(0.6, 3.5, rng)
        psf = np.exp(-((z / along) ** 2 + (y**2 + (x - tilt * z) ** 2) / width**2) / 2)
        return np.asarray(psf / psf.sum(), np.float32)
    # Lengths are in wavelengths within the medium, and pixels from twice too fine to too coarse.
    sine = rng.uniform(0.45, 0.95)
    pixel = log_uniform(0.5, 2.6, rng) / (4 * sine)
    step = log_uniform(0.25, 2, rng) / (2 * (1 - np.sqrt(1 - sine**2)))
    side = 256
    rows, columns = np.ix_(*2 * [np.fft.fftfreq(side, pixel / 2) / sine])
    squares = rows**2 + columns**2
    inside = squares < 1
    modes = np.broadcast_arrays(
        squares**2 - squares, rows**2 - columns**2, rows * (squares - 2 / 3)
    )
    flaws = np.tensordot(rng.normal(0, (0.5, 0.08, 0.15)), modes, 1)[inside] * (rng.random() < 0.4)
    pupil = np.zeros((z.size, side, side), np.complex64)
    defocus = step * z[:, 0] * np.sqrt(1 - sine**2 * squares[inside])
    pupil[:, inside] = np.exp(2j * np.pi * (defocus + flaws))
    fine = np.square(np.abs(scipy.fft.fft2(pupil)))
    psf = sum(
        fine[:, 2 * y[0] + a, 2 * x[0] + b] / 2 ** (abs(a) + abs(b))
        for a in (-1, 0, 1)
        for b in (-1, 0, 1)
    )
    if kind == "confocal":
        psf = psf * scipy.ndimage.gaussian_filter(psf, (0, *2 * [0.3 / sine / pixel]))
    if kind == "sheet":
        psf = psf * np.exp(-np.square(z / log_uniform(1.5, 6, rng)))
    return np.asarray(psf / np.sum(psf), np.float32)
