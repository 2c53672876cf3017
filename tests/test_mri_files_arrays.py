"""Plain arrays, as NumPy, MATLAB and BART users save them. NumPy's FFT is the reference."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
from PIL import Image
from raw_scans import fft, save_cfl

from tfunroll.errors import InputError
from tfunroll.io.mri import (
    Hints,
    list_scans,
    open_scan,
    open_sensitivities,
    read_mask,
    to_images,
    to_kspace,
)

ROWS, COLUMNS = 61, 48
Y, X = np.meshgrid(np.linspace(-1, 1, ROWS), np.linspace(-1, 1, COLUMNS), indexing="ij")
LINES = (np.arange(COLUMNS) % 3 == 0) | (abs(np.arange(COLUMNS) - COLUMNS // 2) < 7)


def head(seed):
    image = 0.5 * (np.hypot(Y / 0.85, X / 0.7) < 1)
    for y, x, level in np.random.default_rng(seed).uniform(-0.4, 0.4, (12, 3)):
        image += level * (np.hypot(Y - y, X - x) < 0.15)
    return image * np.exp(0.4j * (X + Y))


SIDES = [np.cos(angle) * X + np.sin(angle) * Y for angle in np.arange(4) * np.pi / 2]
MAPS = np.array([np.exp((1 + 0.8j) * side + 1j * coil) for coil, side in enumerate(SIDES)])
IMAGES = np.array([head(seed) * MAPS for seed in range(3)])
KSPACE = fft(IMAGES)
"""3 slices of 4 coils."""


def save_v73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file[name] = np.rec.fromarrays([array.real.T, array.imag.T], names="real,imag")


SAVERS = {
    "a.npy": np.save,
    "a.npz": lambda path, array: np.savez_compressed(path, array),
    "v5.mat": lambda path, array: scipy.io.savemat(path, {"raw": {"data": array, "TE": 3}}),
    "v73.mat": lambda path, array: save_v73(path, data=array),
    "a.cfl": save_cfl,
}


@pytest.fixture
def saved(tmp_path):
    def save(array, name="a.npy"):
        SAVERS[name](tmp_path / name, array)
        return tmp_path / name

    return save


def assert_holds(scan, kspace):
    assert scan.shape == kspace.shape
    read = np.array([scan.kspace(index) for index in range(len(scan))])
    assert read.dtype == np.complex64
    np.testing.assert_allclose(read, kspace, atol=1e-5 * abs(kspace).max())


def test_the_transforms_match_numpy_at_odd_sizes(rng):
    images = rng.normal(size=(2, 17, 19)) + 1j * rng.normal(size=(2, 17, 19))
    np.testing.assert_allclose(to_kspace(images), fft(images), atol=1e-12)
    np.testing.assert_allclose(to_images(fft(images)), images, atol=1e-12)


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("part", [np.s_[:1, :1], np.s_[:1], np.s_[:, :1], np.s_[:]])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 3, 1, 0), (2, 3, 0, 1), (2, 1, 3, 0)])
def test_coils_and_slices_are_found_on_any_axis(saved, name, part, order):
    kspace = 1e-6 * KSPACE[part] * LINES
    # In BART's format, a fourth axis is the coils.
    array = kspace.transpose((2, 3, 0, 1) if name == "a.cfl" else order)
    scan = open_scan(saved(array, name))
    assert_holds(scan, kspace)
    assert not scan.stored_as_image and not scan.kspace(0)[..., ~LINES].any()


@pytest.mark.parametrize(
    ("array", "phrase"),
    [
        (np.fft.ifftshift(KSPACE, (2, 3)), "zero frequency at the corner"),
        (np.fft.fft2(IMAGES, norm="ortho"), "image origin at the corner"),
        (np.fft.fftshift(np.fft.fft2(IMAGES, norm="ortho"), (2, 3)), "image origin at the corner"),
        (KSPACE * (-1) ** np.arange(COLUMNS), "image origin at the corner along the columns"),
        (fft(IMAGES, (3,)), "readout already transformed along the rows"),
        (np.stack([KSPACE.real, KSPACE.imag], -1), "real and imaginary parts on axis 4"),
        (np.stack([KSPACE.real, KSPACE.imag], 1), "real and imaginary parts on axis 1"),
        (KSPACE[None, :, None].astype(">c8"), "4 coils on axis 3"),
        (IMAGES, "images"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_conventions_give_the_same_kspace_and_are_stated(saved, array, phrase):
    scan = open_scan(saved(array))
    assert_holds(scan, KSPACE)
    assert phrase in scan.assumptions


def test_a_plain_fft_of_a_photograph_is_put_back_together(saved, camera):
    scan = open_scan(saved(np.fft.fftshift(np.fft.fft2(camera, norm="ortho"))))
    np.testing.assert_allclose(scan.images(0)[0], camera, atol=1e-2)


def test_images_come_back_exactly(saved):
    volume = np.rint(100 * abs(IMAGES[:2, 0])).astype(np.int16)
    scan = open_scan(saved(np.moveaxis(volume, 0, -1), "v5.mat"))
    assert scan.stored_as_image and scan.shape == (2, 1, ROWS, COLUMNS)
    np.testing.assert_array_equal(scan.images(1)[0], volume[1])


def test_barts_slices_and_frames(saved):
    along_readout = KSPACE.transpose(0, 2, 3, 1)
    assert_holds(open_scan(saved(along_readout, "a.cfl")), KSPACE)
    frames = np.stack([KSPACE, 2 * KSPACE]).transpose(3, 4, 2, 0, 1)
    path = saved(np.expand_dims(frames, (2, 4, 5, 6, 7, 8, 9, 11, 12)), "a.cfl")
    scan = open_scan(path.with_suffix(".hdr"))
    assert_holds(scan, np.concatenate([KSPACE, 2 * KSPACE]))
    assert scan.volumes == 2


def test_the_variable_is_the_only_kspace_or_else_must_be_named(tmp_path):
    path, others = tmp_path / "a.npz", {"truth": IMAGES[0], "mask": LINES, "smaps": MAPS}
    np.savez(path, y=KSPACE[0], **others)
    assert open_scan(path).assumptions[0] == "variable y (beside truth, smaps)"
    np.savez(path, y=KSPACE[0], z=KSPACE[1], **others)
    with pytest.raises(InputError, match=r"\(y, z\).*--variable"):
        open_scan(path)
    assert_holds(open_scan(path, Hints(variable="z")), KSPACE[1:2])
    with pytest.raises(InputError, match="no array named w"):
        open_scan(path, Hints(variable="w"))


def test_what_the_data_leaves_open_is_asked_for_flag_by_flag(saved, rng):
    noise = rng.normal(size=(3, 40, 40)) + 1j * rng.normal(size=(3, 40, 40))
    path, hints = saved(noise), {}
    for name, value in {"domain": "kspace", "centring": "centred", "coil_axis": 0}.items():
        with pytest.raises(InputError, match=f"--{name.replace('_', '-')}"):
            open_scan(path, Hints(**hints))
        hints[name] = value
    assert_holds(open_scan(path, Hints(**hints)), noise[None])


def test_hints_overrule_the_data(saved):
    path = saved(KSPACE[0])
    assert_holds(open_scan(path, Hints(slice_axis=-3)), KSPACE[0][:, None])
    assert open_scan(path, Hints(domain="image", coil_axis=0)).stored_as_image
    swapped = open_scan(path, Hints(image_origin="corner")).images(0)
    np.testing.assert_allclose(swapped, np.fft.ifftshift(IMAGES[0], (1, 2)), atol=1e-4)
    with pytest.raises(InputError, match="no axis 3"):
        open_scan(path, Hints(coil_axis=3))


def spokes():
    radii, angles = np.linspace(-24, 24, 96), np.arange(40) * 1.94
    positions = np.sin(angles)[:, None, None] * Y + np.cos(angles)[:, None, None] * X
    return np.array([np.exp(-1j * np.pi * np.outer(radii, p)) @ head(0).ravel() for p in positions])


@pytest.mark.parametrize("name", ["a.npy", "a.cfl"])
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (spokes, "non-Cartesian"),
        (lambda: np.roll(KSPACE[0, 0], 12, 1), "--centring"),
        (lambda: np.where(Y > 0.9, np.nan, KSPACE[0, 0]), "NaN"),
        (lambda: KSPACE[0, 0, :1], "rows and columns"),
        (lambda: 0 * KSPACE[0, 0], "blank"),
    ],
)
def test_unusable_arrays_are_refused_by_name(saved, name, make, cause):
    with pytest.raises(InputError, match=cause):
        open_scan(saved(make(), name))


def test_the_magnitude_of_kspace_is_not_taken_for_an_image(saved):
    with pytest.raises(InputError, match="values are real"):
        open_scan(saved(abs(KSPACE[0, 0])))


@pytest.mark.parametrize("name", SAVERS)
def test_truncated_files_are_refused(saved, name):
    path = saved(KSPACE[0], name)
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(InputError, match="truncated"):
        open_scan(path)


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", {"kspace": KSPACE})
    np.savez(tmp_path / "a.npz", kspace=KSPACE, notes={"TE": 3})
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(KSPACE))
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=r"pickle.* never loaded"):
            open_scan(path)


@pytest.mark.parametrize("shape", [(10**5, 10**5), (10**6, 64, 64), (1, 128, 2000, 2000)])
def test_sizes_are_refused_from_the_header(tmp_path, shape):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("kspace", shape, np.complex64, chunks=True)
        file["ismrmrd_header"] = "<ismrmrdHeader/>"
    with pytest.raises(InputError, match="too large"):
        open_scan(tmp_path / "a.h5")


@pytest.mark.parametrize(
    ("name", "vendor"),
    [("meas.dat", "Siemens"), ("P123.7", "GE"), ("ScanArchive_1.h5", "GE"), ("fid", "Bruker")]
    + [(f"scan.{suffix}", "Philips") for suffix in ("RAW", "lab", "sin", "data", "list")],
)
def test_vendors_files_are_refused_by_name(tmp_path, name, vendor):
    (tmp_path / name).write_bytes(bytes(500))
    with pytest.raises(InputError, match=f"{vendor}.*ISMRMRD"):
        open_scan(tmp_path / name)


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs Linux's list of open files")
@pytest.mark.parametrize("name", SAVERS)
def test_threads_read_at_once_and_nothing_stays_open(saved, name):
    path = saved(KSPACE.transpose(2, 3, 0, 1), name)
    before = len(list(Path("/proc/self/fd").iterdir()))
    scan = open_scan(path)
    with ThreadPoolExecutor(4) as pool:
        slices = list(pool.map(scan.kspace, [0, 1, 2] * 4))
    assert len(list(Path("/proc/self/fd").iterdir())) <= before
    np.testing.assert_allclose(slices, np.tile(KSPACE, (4, 1, 1, 1)), atol=1e-4)


def test_folders_list_each_scan_once(tmp_path):
    wanted = ["B.NPY", "a.cfl", "c.nii.gz", "sub/IM0001", "sub/膝 1.mat"]
    for name in [*wanted, "a.hdr", "notes.txt", "README", ".a.npy", ".git/b.npy", "sub/DICOMDIR"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(bytes(128) + b"DICM" * name.startswith("sub"))
    assert list_scans(tmp_path) == [tmp_path / name for name in wanted]


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("shift", [np.asarray, np.fft.ifftshift])
def test_masks_are_centred_by_their_density(saved, rng, name, shift):
    points = rng.random(Y.shape) < np.exp(-2 * np.hypot(Y, X))
    for stored in (points, LINES, LINES[None, :, None], np.tile(LINES, (4, ROWS, 1))):
        expected = points if stored is points else np.tile(LINES, (ROWS, 1))
        mask = read_mask(saved(shift(stored * 1.0), name), Y.shape)
        np.testing.assert_array_equal(mask, expected, strict=True)


def test_masks_from_pictures_and_tables(tmp_path):
    expected = np.tile(LINES, (ROWS, 1))
    Image.fromarray(expected).convert("RGB").save(tmp_path / "a.png")
    np.savetxt(tmp_path / "grid.csv", expected, "%d", ",")
    np.savetxt(tmp_path / "semicolons.csv", expected, "%.1f", ";")
    np.savetxt(tmp_path / "lines.txt", LINES)
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_mask(path, Y.shape), expected)
    with pytest.raises(InputError, match="rows or columns"):
        read_mask(tmp_path / "lines.txt", (COLUMNS, COLUMNS))


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.tile(LINES, (ROWS, 1)).T, "transpose"),
        (np.flatnonzero(LINES), "0 or 1 for each line"),
        (np.hypot(Y, X), "other values"),
        (0 * Y, "empty"),
        (np.array([Y > 0, X > 0]), "2 different masks"),
        (np.isin(np.arange(COLUMNS), (9, 10, 14)), "--mask-centring"),
    ],
)
def test_masks_that_do_not_fit_are_refused(saved, array, cause):
    with pytest.raises(InputError, match=cause):
        read_mask(saved(array), Y.shape)


def test_sensitivities_are_matched_to_the_scan_by_their_sizes(saved):
    last = np.moveaxis(MAPS, 0, -1)
    two_sets = np.stack([last, 0 * last], -1)[None]
    pairs = np.stack([MAPS.real, MAPS.imag], -1)
    for array, name in [(MAPS, "a.npy"), (pairs, "a.npz"), (last, "v73.mat"), (two_sets, "a.cfl")]:
        read = open_sensitivities(saved(array, name), KSPACE.shape)
        np.testing.assert_allclose(read(2), MAPS, rtol=1e-6)
    per_slice = open_sensitivities(saved(IMAGES.transpose(2, 3, 0, 1), "v5.mat"), KSPACE.shape)
    np.testing.assert_array_equal(per_slice(2), IMAGES[2])
    with pytest.raises(InputError, match="does not fit a scan of 3 slices, 4 coils"):
        open_sensitivities(saved(MAPS[:3]), KSPACE.shape)
