"""Arrays that are more than 2-D Cartesian slices, and the layouts of public data sets."""

import h5py
import ismrmrd
import nibabel
import numpy as np
import pytest
import scipy.io
from raw_scans import coil_images, encoding, fft, header_of, load_cfl, sampled_at, save_cfl, spokes

from tfunroll.errors import InputError
from tfunroll.io.mri import (
    Hints,
    open_scan,
    open_sensitivities,
    open_trajectory,
    with_calibration,
    write_images,
)
from tfunroll.io.mri.scan import Readout

VOLUME = coil_images(34, 30, 24, coils=4)
KSPACE = fft(VOLUME, (1, 2, 3))
MASK = np.indices((30, 24)).sum(0) % 2 == 0
MASK[7:23, 4:20] = True
SLICES = np.moveaxis(fft(VOLUME), 1, 0)
"""(34 slices, 4 coils, 30, 24)."""


def everything(scan):
    return np.array([scan.kspace(index) for index in range(len(scan))])


def plain(scan):
    return scan.cropped(
        np.array([np.linalg.norm(scan.images(n), axis=0) for n in range(len(scan))])
    )


def save(path, array):
    if path.suffix == ".cfl":
        return save_cfl(path, array)
    np.save(path, array) if path.suffix == ".npy" else scipy.io.savemat(path, {"data": array})
    return path


@pytest.mark.parametrize(
    ("name", "order"),
    [("a.cfl", (1, 2, 3, 0)), ("a.mat", (2, 1, 3, 0)), ("a.npy", (0, 2, 3, 1))],
)
def test_3d_kspace_is_sliced_along_its_readout_and_written_in_its_order(tmp_path, name, order):
    scan = open_scan(save(tmp_path / name, (KSPACE * MASK).transpose(order)))
    np.testing.assert_allclose(everything(scan), SLICES * MASK, atol=1e-5)
    np.testing.assert_array_equal(scan.kspace(9).all(axis=0), MASK)
    expected = abs(VOLUME[:1]).transpose(order).squeeze()
    for suffix in ("cfl", "npy", "nii"):
        write_images(tmp_path / f"out.{suffix}", abs(VOLUME[0]), scan)
    assert load_cfl(tmp_path / "out.cfl").shape[:3] == expected.shape
    np.testing.assert_array_equal(load_cfl(tmp_path / "out.cfl").squeeze(), expected)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), expected)
    np.testing.assert_array_equal(nibabel.load(tmp_path / "out.nii").dataobj, expected)


def test_3d_kspace_from_a_plain_fftn_and_with_a_named_readout(tmp_path):
    images = VOLUME[0, 1:]
    path = save(tmp_path / "a.npy", np.fft.fftn(images, norm="ortho"))
    np.testing.assert_allclose(plain(open_scan(path)), abs(images), atol=1e-5)
    across = plain(open_scan(path, Hints(readout_axis=-1)))
    np.testing.assert_allclose(across, np.moveaxis(abs(images), -1, 0), atol=1e-5)


@pytest.mark.parametrize("first", [14, 20, 27])
def test_partial_fourier_without_its_zeros_is_padded(tmp_path, first):
    kspace = fft(coil_images(64, 64))
    expected = kspace * (np.arange(64) >= first)
    for order in (0, 1, 2), (0, 2, 1):
        scan = open_scan(save(tmp_path / "a.npy", kspace[..., first:].transpose(order)))
        np.testing.assert_array_equal(scan.kspace(0), expected.transpose(order))
    assert open_scan(tmp_path / "a.npy", Hints(centring="centred")).shape[2] == 64 - first


def test_a_3d_partial_echo_without_its_zeros_is_padded(tmp_path):
    scan = open_scan(save_cfl(tmp_path / "a.cfl", np.moveaxis(KSPACE[:, 11:], 0, -1)))
    expected = fft((KSPACE * (np.arange(34) >= 11)[:, None, None]).conj(), (1,)).conj()
    np.testing.assert_allclose(everything(scan), np.moveaxis(expected, 1, 0), atol=1e-5)


def test_3d_kspace_without_a_whole_axis_is_refused(tmp_path, rng):
    mask = rng.random(KSPACE.shape[1:]) < 0.5
    mask[11:23, 9:21, 6:18] = True
    with pytest.raises(InputError, match="none is a readout"):
        open_scan(save_cfl(tmp_path / "a.cfl", np.moveaxis(KSPACE * mask, 0, -1)))


@pytest.mark.parametrize("dimension", [5, 10, 11])
def test_barts_frames_are_volumes_that_calibrate_each_other(tmp_path, dimension):
    frames = np.array([SLICES[17] * (np.arange(24) % 2 == n % 2) for n in range(4)])
    stored = frames.transpose(2, 3, 1, 0).reshape(30, 24, 1, 4, *[1] * (dimension - 4), 4)
    scan = open_scan(save_cfl(tmp_path / "a.cfl", stored))
    np.testing.assert_allclose(everything(scan), frames, atol=1e-6)
    np.testing.assert_allclose(scan.calibration(3), SLICES[17], atol=1e-6)
    for suffix in ("cfl", "nii"):
        write_images(tmp_path / f"out.{suffix}", frames[:, 0], scan)
    assert nibabel.load(tmp_path / "out.nii").shape == (30, 24, 1, 4)
    written = load_cfl(tmp_path / "out.cfl")
    assert written.shape[dimension] == 4
    np.testing.assert_allclose(np.moveaxis(written.squeeze(), -1, 0), frames[:, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "order"), [("c.npy", (0, 1, 2, 3)), ("c.mat", (2, 3, 1, 0)), ("c.cfl", (2, 3, 0, 1))]
)
@pytest.mark.parametrize("origin", ["centred", "corner"])
def test_a_small_calibration_array_is_placed_as_the_scan_is(tmp_path, name, order, origin):
    stored = SLICES[15:18] * (-1) ** (np.indices((30, 24)).sum(0) * (origin == "corner"))
    scan = open_scan(save(tmp_path / "a.npy", stored), Hints(coil_axis=1, image_origin=origin))
    path = save(tmp_path / name, stored[..., 9:21, 7:17].transpose(order))
    expected = np.pad(scan.kspace(2)[:, 9:21, 7:17], [(0, 0), (9, 9), (7, 7)])
    np.testing.assert_allclose(with_calibration(scan, path).calibration(2), expected, atol=1e-5)
    with pytest.raises(InputError, match="3 slices and 4 coils"):
        with_calibration(scan, save(tmp_path / "few.npy", stored[:, :2]))
    with pytest.raises(InputError, match="holds images"):
        with_calibration(scan, save(tmp_path / "images.npy", VOLUME[:, 15:18]))


def test_barts_3d_maps_of_a_cube_serve_every_volume(tmp_path):
    maps = VOLUME[:, :24, :24]
    path = save_cfl(tmp_path / "maps.cfl", np.moveaxis(maps, 0, -1))
    read = open_sensitivities(path, (48, 4, 24, 24), volumes=2, readout=Readout(0, 24))
    np.testing.assert_array_equal(read(24 + 17), maps[:, 17])


def test_a_3d_calibration_array(tmp_path):
    centre, cut = np.zeros_like(KSPACE), np.s_[:, 11:23, 9:21, 6:18]
    centre[cut] = KSPACE[cut]
    scan = open_scan(save_cfl(tmp_path / "a.cfl", np.moveaxis(KSPACE, 0, -1)))
    scan = with_calibration(scan, save_cfl(tmp_path / "c.cfl", np.moveaxis(KSPACE[cut], 0, -1)))
    expected = fft(centre.conj(), (1,)).conj()
    np.testing.assert_allclose(scan.calibration(20), expected[:, 20], atol=1e-5)


POINTS = spokes(11, 30)
SIGNAL = sampled_at(POINTS, coil_images(30, 30, coils=4))
BART_POINTS = np.pad(30 * POINTS.T, [(0, 1), (0, 0), (0, 0)])


def assert_samples(samples, kspace=SIGNAL, points=POINTS):
    np.testing.assert_allclose(samples.kspace, kspace, atol=1e-5)
    np.testing.assert_allclose(samples.trajectory, points, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "kspace", "points"),
    [
        (".cfl", SIGNAL.T[None], BART_POINTS),
        (".cfl", SIGNAL.T[:, :, None], BART_POINTS),
        (".npy", SIGNAL, POINTS),
        (".npy", SIGNAL, 30 * POINTS),
        (".npy", SIGNAL.transpose(1, 0, 2), 2 * np.pi * np.moveaxis(POINTS, -1, 0)),
        (".mat", SIGNAL.T, (POINTS @ [1, 1j]).T),
    ],
)
def test_trajectories_in_their_usual_forms_and_units(tmp_path, name, kspace, points):
    trajectory = open_trajectory(save(tmp_path / f"t{name}", points))
    scan = open_scan(save(tmp_path / f"k{name}", kspace), trajectory=trajectory)
    assert scan.shape == (1, 4, 30, 30)
    assert_samples(scan.samples(0))


def test_a_shape_changes_barts_resolution_and_otherwise_the_field_of_view(tmp_path):
    path = save(tmp_path / "k.npy", SIGNAL)
    scan = open_scan(path, Hints(), open_trajectory(save(tmp_path / "t.npy", POINTS)), (20, 24))
    assert scan.shape == (1, 4, 20, 24)
    assert_samples(scan.samples(0))
    trajectory = open_trajectory(save_cfl(tmp_path / "t.cfl", BART_POINTS))
    samples = open_scan(path, Hints(), trajectory, (20, 20)).samples(0)
    assert_samples(samples, SIGNAL[..., 5:26], 1.5 * POINTS[:, 5:26])


def test_a_spirals_turns_give_the_size_where_its_readout_is_coarser(tmp_path):
    time = np.linspace(0, 1, 200)
    arms = 0.5 * time * np.exp(2j * np.pi * (4 * time + np.arange(8)[:, None] / 8))
    trajectory = open_trajectory(save(tmp_path / "t.npy", arms))
    assert open_scan(save(tmp_path / "k.npy", arms), trajectory=trajectory).shape == (1, 1, 64, 64)


def test_barts_frames_each_have_their_own_spokes(tmp_path):
    def in_time(*frames):
        return np.stack([each.reshape(each.shape + (1,) * (10 - each.ndim)) for each in frames], -1)

    trajectory = open_trajectory(save_cfl(tmp_path / "t.cfl", in_time(BART_POINTS, -BART_POINTS)))
    path = save_cfl(tmp_path / "k.cfl", in_time(SIGNAL.T[None], 2 * SIGNAL.T[None]))
    scan = open_scan(path, trajectory=trajectory)
    assert (len(scan), scan.volumes) == (2, 2)
    assert_samples(scan.samples(1), 2 * SIGNAL, -POINTS)


def test_a_trajectory_and_its_weights_are_found_beside_the_samples(tmp_path):
    points = (POINTS @ [1, 1j]).T
    scipy.io.savemat(tmp_path / "a.mat", {"k": points, "w": abs(points), "data": SIGNAL.T})
    samples = open_scan(tmp_path / "a.mat").samples(0)
    assert_samples(samples)
    np.testing.assert_allclose(samples.density, abs(points.T), atol=1e-6)
    np.savez(tmp_path / "a.npz", k=SLICES[17, 0], smaps=VOLUME[:, 17])
    assert open_scan(tmp_path / "a.npz").samples is None


@pytest.mark.parametrize(
    ("kspace", "points", "cause"),
    [
        (SIGNAL[..., 1:], POINTS, "does not fit a trajectory"),
        (np.array([SIGNAL] * 5), POINTS, "--coil-axis"),
        (SIGNAL, POINTS[..., [0, 1, 0]], "3-D"),
        (SIGNAL, POINTS[..., 0], "no axis of 2 or 3"),
        (SIGNAL, POINTS * np.nan, "NaN"),
    ],
)
def test_samples_that_do_not_go_with_the_trajectory_are_refused(tmp_path, kspace, points, cause):
    with pytest.raises(InputError, match=cause):
        trajectory = open_trajectory(save(tmp_path / "t.npy", points))
        open_scan(save(tmp_path / "k.npy", kspace), trajectory=trajectory)


def save_h5(path, header=None, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
        if header:
            file["ismrmrd_header"] = ismrmrd.xsd.ToXML(header_of(header))
    return path


@pytest.mark.parametrize(("rows", "columns"), [(15, 21), (16, 20), (15, 24)])
def test_fastmris_crop_rounds_its_margin_down(tmp_path, rows, columns):
    top, left = (30 - rows) // 2, (24 - columns) // 2
    target = np.linalg.norm(VOLUME[:, 16:18], axis=0)[:, top : top + rows, left : left + columns]
    scan = open_scan(save_h5(tmp_path / "a.h5", kspace=SLICES[16:18], reconstruction_rss=target))
    np.testing.assert_allclose(plain(scan), target, atol=1e-5)


def test_unpadded_partial_fourier_in_fastmris_layout(tmp_path):
    header = encoding((30, 24), limits={1: (0, 16, 5)})
    scan = open_scan(save_h5(tmp_path / "a.h5", header, kspace=SLICES[16:18, ..., 7:]))
    np.testing.assert_allclose(everything(scan), SLICES[16:18] * (np.arange(24) >= 7), atol=1e-6)


def test_fastmris_prostate_scans_come_out_as_published(tmp_path):
    full = SLICES[16:18, ..., 1:]
    averages = np.array([full * (np.arange(23) % 2 == turn % 2) for turn in range(3)])
    header = encoding((30, 23), (16, 16), [(60, 60, 3), (32, 32, 3)], {1: (0, 22, 11)})
    arrays = {"kspace": averages, "calibration_data": full[..., 7:15]}
    scan = open_scan(save_h5(tmp_path / "a.h5", header, **arrays))
    images = fft(np.pad(full, [(0, 0)] * 3 + [(3, 4)]).conj()).conj()
    expected = np.linalg.norm(images, axis=1)[:, ::-1][:, 7:23, 7:23]
    np.testing.assert_allclose(plain(scan), expected, atol=1e-5)
    assert scan.voxel_size == (2, 2, 3)
    np.testing.assert_allclose(
        scan.calibration(1)[..., 11:19], scan.kspace(1)[..., 11:19], atol=1e-5
    )
    with pytest.raises(InputError, match="EPI"):
        open_scan(save_h5(tmp_path / "dwi.h5", coil_sens_maps=full, **arrays))


@pytest.mark.parametrize("centred", [False, True])
def test_calgary_campinas(tmp_path, centred):
    kspace = np.fft.fft2(np.moveaxis(VOLUME, 0, -1), axes=(1, 2), norm="ortho")
    kspace = np.fft.fftshift(kspace, (1, 2)) if centred else kspace
    channels = np.stack([kspace.real, kspace.imag], -1).reshape(34, 30, 24, 8)
    scan = open_scan(save_h5(tmp_path / "a.h5", kspace=channels))
    np.testing.assert_allclose(everything(scan), SLICES, atol=1e-5)


def test_real_non_cartesian_files(data):
    scan = open_scan(data / "mri/non_cartesian/spiral.mat")
    spiral = scan.samples(0)
    assert 350 < scan.shape[2] < 400  # The phantom is about 340 pixels wide.
    assert (spiral.kspace.shape, spiral.density.shape) == ((8, 60, 1182), (60, 1182))
    with pytest.raises(InputError, match="--trajectory"):
        open_scan(data / "mri/non_cartesian/radial_29.cfl")
